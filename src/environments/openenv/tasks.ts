import { z } from 'zod';
import { range } from '../../core/arrays.js';
import { type SplitName, type Splits, splitNames, type Task, type TaskSource } from '../../core/environment.js';
import { InputError, messageOf } from '../../core/errors.js';
import { fieldsOf, type JsonObject } from '../../core/json.js';
import { boundedText, MOST_RESPONSE_MEGABYTES, shallowJson } from '../../models/bounded.js';
import { networkError, watchdog } from '../../models/retry.js';
import { observationText, withoutMetadata } from './actions.js';
import { Connection } from './connection.js';
import type { OpenEnvSettings } from './settings.js';

export interface OpenEnvTask extends Task {
  seed: number;
  /** What the server says of itself. */
  about: string;
  /** The JSON Schema of an action, unless the server lists tools. */
  action: JsonObject;
  tools?: { name: string; description?: string; input_schema: JsonObject }[];
}

/** Far apart, so that more tasks in one split change none in another. */
const FIRST_SEED = { train: 0, validation: 1_000_000, test: 2_000_000 };
const ANSWER_MS = 60_000;
const object = z.record(z.string(), z.unknown());
const listedTools = z.array(z.object({ name: z.string(), description: z.string().optional(), input_schema: object }));

export function addressOf({ url }: OpenEnvSettings): string {
  const { protocol = '', username, password, search } = URL.parse(url ?? '') ?? {};
  if (username || password || search)
    throw new InputError("openenv's address is stored with the run, so it may hold no password or query.");
  if (url && /^(http|ws)s?:$/.test(protocol)) return url.replace(/^ws/, 'http').replace(/(\/ws)?\/*$/, '');
  throw new InputError("openenv needs its server's address, as in --set url=http://localhost:8000.");
}

async function describe(url: string, route: string): Promise<JsonObject> {
  const response = await fetch(`${url}/${route}`, { signal: AbortSignal.timeout(ANSWER_MS) }).catch((error) => {
    throw new InputError(networkError(new URL(url).host, error).message);
  });
  const text = response.ok ? await boundedText(response).catch(() => '') : '';
  if (text === undefined) {
    throw new InputError(`${url}/${route} answered with more than ${MOST_RESPONSE_MEGABYTES} MB. Check the address.`);
  }
  const body = shallowJson(text);
  if (!body)
    throw new InputError(
      `${url} is not an OpenEnv server: /${route} gave status ${response.status}, and no description.`,
    );
  return fieldsOf(body);
}

/** A task is a seed, and its prompt is the first observation, by which a memory finds tasks that are alike. */
export async function loadTasks({
  data,
  settings,
  onProgress,
}: TaskSource<OpenEnvSettings>): Promise<Splits<OpenEnvTask>> {
  if (data !== undefined) throw new InputError('openenv takes its tasks from its server. Leave out --data.');
  const url = addressOf(settings);
  const schemas = await describe(url, 'schema');
  const action = withoutMetadata(fieldsOf(schemas.action));
  const about = String((await describe(url, 'metadata')).description ?? '');
  const silence = watchdog(ANSWER_MS);
  try {
    const { connection, first } = await Connection.start(url, { ...settings.reset, seed: 0 }, silence);
    const fields = Object.keys({ ...fieldsOf(fieldsOf(schemas.observation).properties), ...first.observation });
    const unknown = settings.show?.find((name) => !fields.includes(name));
    if (unknown !== undefined)
      throw new Error(`show names "${unknown}", but an observation has: ${fields.join(', ')}.`);
    const textOf = ({ observation }: typeof first): string => observationText(observation, settings.show);
    const opening = async (seed: number): Promise<string> => {
      silence.feed();
      return textOf(await connection.send('reset', { ...settings.reset, seed }));
    };
    const listing =
      'tool_name' in fieldsOf(action.properties) && (await connection.send('step', { type: 'list_tools' }));
    const tools = listing ? listedTools.parse(listing.observation.tools) : undefined;
    const isSeeded = (await opening(0)) === textOf(first);
    if (!isSeeded) {
      const message =
        'The same seed gave two first observations. If the server ignores seeds, no task is held out, and rival attempts meet different ones.';
      onProgress({ kind: 'warning', message });
    }
    const splits: Record<SplitName, OpenEnvTask[]> = { train: [], validation: [], test: [] };
    for (const split of splitNames) {
      for (const seed of range(settings[`${split}Seeds`]).map((index) => FIRST_SEED[split] + index)) {
        const prompt = (isSeeded && (await opening(seed))) || (settings.instruction ?? about);
        splits[split].push({ id: `seed-${seed}`, prompt, seed, about, action, tools });
      }
    }
    return splits;
  } catch (error) {
    throw new InputError(
      silence.signal.aborted ? `${url} is full, or has been silent for a minute.` : messageOf(error),
    );
  } finally {
    silence.stop();
  }
}
