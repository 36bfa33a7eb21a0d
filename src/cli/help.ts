// What follows a command's `--help`: the names that it may be given, and the settings that apply to those it was.
import { paragraphs } from '../core/instructions.js';
import { type Schema, type SettingShape, shapesOf } from '../core/settings.js';
import { methods } from '../methods/registry.js';
import { type AnyDefinition, hasPolicy } from '../runs/method.js';
import { replaySettings } from '../runs/replay/index.js';
import { type RunSettings, runSettings } from '../runs/settings.js';
import { GYM_PREFIX } from '../worlds/gymnasium/index.js';
import { environments, findEnvironment, findMethod } from './catalog.js';
import { typesOf } from './flags.js';
import { table } from './terminal.js';

const FOR_TRAINING: readonly string[] = [
  'validationTasks',
  'validateEvery',
  'checkpointEvery',
  'keepCheckpoints',
  'folderMegabytes',
] satisfies (keyof RunSettings)[];

const FOR_WEIGHTS: readonly string[] = [
  'frozen',
  'trainerModel',
  'staleness',
  'finetune',
  'loraRank',
  'loraAlpha',
  'activationCheckpointing',
  'chunkTokens',
  'reuseMegabytes',
] satisfies (keyof RunSettings)[];

/** The others are for a language model and its episodes. */
const FOR_CONTROLLERS: readonly string[] = [...FOR_TRAINING, 'testTasks', 'evalSamples'];

/** Whether a run's setting has any effect on this method, or with none on an evaluation. */
function applies(key: string, method: AnyDefinition | undefined): boolean {
  if (!method) return !FOR_TRAINING.includes(key) && !FOR_WEIGHTS.includes(key);
  const { needs = ['weights'] } = method;
  if (needs.includes('weights') || needs.includes('optional-weights')) return true;
  return hasPolicy(method) || needs.includes('programs') ? !FOR_WEIGHTS.includes(key) : FOR_CONTROLLERS.includes(key);
}

interface Described {
  name?: string;
  description?: string;
  settings?: Schema;
  presets?: Record<string, { description: string }>;
}

function settingRow([key, shape]: [string, SettingShape]): string[] {
  const value = shape.default === undefined ? `<${typesOf(shape).join('|') || 'value'}>` : shape.default;
  const options = shape.enum ? ` (${shape.enum.join(', ')})` : '';
  return [
    `  ${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
    `${shape.description ?? ''}${options}`,
  ];
}

function section({ name, description, settings, presets = {} }: Described, isShown = (_key: string) => true): string {
  const shown = Object.entries(shapesOf(settings)).filter(([key]) => isShown(key));
  const rows = [
    ...Object.entries(presets).map(([preset, about]) => [`  --preset ${preset}`, about.description]),
    ...shown.map(settingRow),
  ];
  return `${name}${description ? `: ${description}` : ''}\n${rows.length > 0 ? table(rows) : '  (no settings)'}`;
}

function methodList(): string {
  const rows = [...methods].map(([name, { definition }]) => [`  ${name}`, definition.description ?? '']);
  return `Methods, besides a .ts or .js file of your own. Name one before --help for its settings.\n${table(rows)}`;
}

function environmentList(): string {
  const names = [...environments.keys(), `${GYM_PREFIX}ID`].join(', ');
  const lines = names.replace(/(.{1,76})(?: |$)/g, '\n  $1');
  return `Environments, besides a .ts or .js file of your own. Name one before --help for its settings.${lines}`;
}

export async function helpAfter(command: string, operands: readonly string[]): Promise<string> {
  const [methodName, environmentName] = command === 'train' ? operands : [undefined, operands[0]];
  const method = methodName ? (await findMethod(methodName)).value.definition : undefined;
  const environment = environmentName ? (await findEnvironment(environmentName)).value : undefined;
  const sections = paragraphs(
    method && section(method),
    environment && section(environment),
    method || command === 'eval' ? section({ name: 'run', settings: runSettings }, (key) => applies(key, method)) : '',
    command === 'replay' ? section({ name: 'replay', settings: replaySettings }) : '',
  );
  const settings = sections && paragraphs('Settings for --set, with their defaults:', sections);
  return `\n${paragraphs(settings, command === 'train' && !method ? methodList() : '', environment ? '' : environmentList())}`;
}
