// What `train` and `evaluate` take, and how a method's presets and defaults fill in what the user left out.
import type { World } from '../core/environment.js';
import { InputError, suggest } from '../core/errors.js';
import type { Memory } from '../memory/types.js';
import type { EmbedderSource } from '../models/open.js';
import type { Budget, Metrics } from './folder/format.js';
import { hasPolicy, type Method } from './method.js';
import type { ModelOptions } from './policy.js';
import type { GivenRunSettings } from './settings.js';

/** What `train` and `evaluate` have in common. */
export interface SharedOptions<Given = unknown> extends ModelOptions {
  environment: World<Given>;
  /** The file or folder that the environment reads its tasks from. */
  data?: string;
  /** The environment's settings. */
  settings?: NoInfer<Given>;
  /** Limits, evaluation and the engine. `seasoned train grpo --help` lists them. */
  runSettings?: GivenRunSettings;
  /** A folder of Agent Skills. `evaluate` shows each task the one that fits it best, and `train` starts from them. */
  skills?: string;
  /** What finds the skills. Default `all-MiniLM-L6-v2`. */
  embedder?: EmbedderSource;
  /** Default 0. */
  seed?: number;
}

/** With no budget, a run takes 100 steps, or its method's default. When `signal` aborts, it ends its step, saves a checkpoint and rejects. */
export interface TrainOptions<Given = unknown> extends SharedOptions<Given>, Budget {
  /** From `openMemory`. The run starts from a copy of what its default scope shows the owner. */
  memory?: Pick<Memory, 'list'>;
  method: Method;
  /** What writes programs: anything that `model` may be, or `mutator`. By default `model`, or with none the mutator. */
  proposer?: ModelOptions['model'];
  /** What writes the rules of `instructions`: anything that `model` may be. By default `model`. */
  writer?: ModelOptions['model'];
  /** The address of a Tinker server, such as SkyRL, to hold and train the weights. Its key is read from `TINKER_API_KEY`. */
  trainer?: string;
  /** A PostgreSQL URL. Evolved programs are then run by its `seasoned worker`s. It is not stored with the run. */
  queue?: string;
  /** One of the method's named sets of settings. */
  preset?: string;
  /** The run folder. By default, a new one under `runs/`. */
  out?: string;
  /** Continue the run in `out` if there is one. A larger budget extends it. */
  resume?: boolean;
  /** Called, and awaited, with each line of `metrics.jsonl`. If it throws, the run goes on. */
  onMetrics?(metrics: Metrics): unknown;
}

/** `uses` is the method of the memory that will be called. */
export function checkLessonOptions(
  { memory, skills }: { memory?: unknown; skills?: string },
  uses: keyof Memory,
): void {
  if (memory === undefined) return;
  if (typeof (memory as Memory | null)?.[uses] !== 'function') {
    throw new InputError('`memory` must be an open memory, as in await openMemory({ url }).');
  }
  if (skills !== undefined) throw new InputError('Give either a memory or skills, not both.');
}

/** A later layer overrides an earlier one wherever it has a value. */
function layered(...layers: unknown[]): object {
  return Object.fromEntries(
    layers.flatMap((layer) => Object.entries(layer ?? {})).filter(([, value]) => value !== undefined),
  );
}

/** The options, with the preset's values wherever the user gave none, and then the method's own. */
export function withPreset(options: TrainOptions): TrainOptions {
  const { preset: name, method, environment, proposer, steps, minutes, tokens } = options;
  const { definition } = method;
  const presets = new Map(Object.entries(definition.presets ?? {}));
  if (name !== undefined && !presets.has(name)) {
    const hint = presets.size > 0 ? suggest(name, [...presets.keys()]) : 'Leave out --preset.';
    throw new InputError(`${definition.name} has no preset "${name}". ${hint}`);
  }
  const preset = name === undefined ? undefined : presets.get(name);
  const world = environment.name ?? '';
  return {
    ...options,
    ...((steps ?? minutes ?? tokens) === undefined && preset?.budget),
    // Where no policy acts, a preset's model is a proposer, and so gives way to the user's.
    model: options.model ?? (proposer === undefined || hasPolicy(definition) ? preset?.model : undefined),
    method: { definition, settings: layered(preset?.settings, method.settings) },
    settings: layered(definition.environments?.[world], preset?.environments?.[world], options.settings),
    runSettings: layered(definition.defaults?.runSettings, preset?.runSettings, options.runSettings),
  };
}
