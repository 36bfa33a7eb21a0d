import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, vi } from 'vitest';
import { InputError } from '../../src/core/errors.js';
import { createRandom } from '../../src/core/random.js';
import { resolveSettings } from '../../src/core/settings.js';
import type { Environment, Episode, GenerateRequest, Method, Model, Progress, TrainingRow } from '../../src/index.js';
import { rolloutOn } from '../../src/rollout/rollout.js';
import type { MethodContext, Step } from '../../src/runs/method.js';
import { resolveRunSettings } from '../../src/runs/settings.js';
import { openEnvironment, TaskStream } from '../../src/runs/tasks.js';
import { wordEmbedder } from '../memory/word-embedder.js';
import { type Loopback, serveOnLoopback } from '../support/openai-server.js';
import { temporaryTree } from '../support/temporary-tree.js';

export function episodeWith(reward: number | null, more: Partial<Episode> = {}): Episode {
  return { task: 't', sample: 0, role: 'attempt', reward, stop: 'done', calls: [], toolUses: [], ...more };
}

/** Serves `openai:words` as an embedder for the tests of one file. */
export function useWordEmbedder(): string {
  let server: Loopback;
  beforeAll(async () => {
    server = await serveOnLoopback(async (request, response) => {
      const { input } = (await json(request)) as { input: string[] };
      const vectors = await wordEmbedder().embed(input);
      response.end(JSON.stringify({ data: vectors.map((vector, index) => ({ index, embedding: [...vector] })) }));
    });
    vi.stubEnv('OPENAI_BASE_URL', `${server.url}/v1`);
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    await server.close();
  });
  return 'openai:words';
}

/** Plays the workshop as a capable model would: it quotes the lasting note, and follows a tip. */
export function followsNotes({ messages }: Pick<GenerateRequest, 'messages'>): string {
  const asked = messages.at(-1)?.content ?? '';
  const [note, procedure] = /(?:Always|Forever|Normally|Usually) (\w+ \w+ \w+)\./.exec(asked) ?? [];
  if (asked.endsWith('Write one tip.')) return note ?? '';
  return procedure ?? 'saw drill glue';
}

/** A method at work on a model that seems trainable. The rows that it would learn from are returned instead. */
export async function startMethod(
  method: Method,
  environment: Environment,
  model: Model,
  settings?: object,
  state?: unknown,
) {
  const progress: Progress[] = [];
  const opened = await openEnvironment({ environment, settings });
  const context: MethodContext = {
    settings: resolveSettings(method.definition.settings, method.settings, 'the method'),
    training: true,
    tasks: opened.splits.train,
    practice: opened.splits.practice,
    replaceable: environment.replaceable?.(opened),
    recorded: (task) => environment.recorded?.(task, opened) ?? [],
    tools: environment.tools && environment,
    model: { parameters: 1e6, frozen: false },
    state,
    confidential: environment.confidential,
    folder: temporaryTree(),
    onProgress: (event) => void progress.push(event),
  };
  const learner = await method.definition.start(context);
  const tasks = new TaskStream(opened.splits.train, 0);
  const rolloutAt = (index: number) =>
    rolloutOn({ ...opened, model, limits: resolveRunSettings({}), seed: [index] }, 8);
  async function step(index = 1) {
    const [rows, episodes, run] = [[] as TrainingRow[], [] as Episode[], rolloutAt(index)];
    const metrics = await learner.step({
      index,
      random: createRandom(index),
      nextTasks: (count) => tasks.take(count),
      async rollout(attempts) {
        const batch = await run(attempts);
        episodes.push(...batch);
        return batch;
      },
      learn: async (given) => ({ updates: rows.push(...given) }),
    } as Step);
    return { rows: rows.filter((row) => 'episode' in row), given: rows, episodes, metrics };
  }
  /** What the check at the start concludes, if anything. */
  async function check() {
    const demonstrate = async (task) => {
      if (!environment.demonstrate) throw new InputError('This environment has no demonstrate() function.');
      return environment.demonstrate(task, { ...opened, random: createRandom(0) });
    };
    await learner.check?.({ rollout: rolloutAt(-1), demonstrate });
    return progress.find((event) => 'message' in event && event.message.startsWith('The model'));
  }
  return { learner, step, check, splits: opened.splits, rollout: rolloutAt(0) };
}

export const sentBy = (episode: Episode | undefined): string =>
  (episode?.calls[0]?.sent ?? episode?.calls[0]?.messages ?? []).map(({ content }) => content).join('\n');
