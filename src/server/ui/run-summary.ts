import { readFile } from 'node:fs/promises';
import { holderOf } from '../../runs/files.js';
import { NO_MODEL } from '../../runs/stand-ins.js';
import { warningsOf } from '../../runs/warnings.js';
import type { Curves, Run } from './api.js';
import type { MetricsReader } from './metrics-reader.js';
import type { FoundRun } from './run-finder.js';

/** A method's settings tell, whatever it is called and before it has saved anything. */
function kindOf({ method: { settings }, model }: Run['record']): Pick<Run, 'evolves' | 'control'> {
  if (model.name === NO_MODEL) return { evolves: false, control: settings.driver === 'keyboard' ? 'wheel' : 'plain' };
  if ('fitnessEpisodes' in settings) return { evolves: false, control: 'rewards' };
  return 'ruleOperations' in settings
    ? { evolves: false, control: 'rules' }
    : { evolves: 'programOperations' in settings };
}

export async function summaryOf(run: FoundRun, reader: MetricsReader): Promise<Run> {
  // The lock is read first: a run writes its last record before it lets go.
  const lock = await readFile(await run.own('lock'), 'utf8').catch(() => '');
  const isHeld = holderOf(lock) !== undefined;
  await run.own('run.json');
  const record = await run.folder.readRecord();
  const { spent, version, trends, damagedLine } = await reader.read(await run.own('metrics.jsonl'));
  const status = ['running', 'waiting'].includes(record.status) && !isHeld ? 'interrupted' : record.status;
  const imagined = { training: trends.imagined, heldOut: trends.test?.first.values.imagined === 1 };
  const warnings = warningsOf(trends);
  return { id: run.id, record, status, spent, version, warnings, imagined, ...kindOf(record), damagedLine };
}

export async function curvesOf(run: FoundRun, reader: MetricsReader): Promise<Curves> {
  const { train, validation, test } = (await reader.read(await run.own('metrics.jsonl'))).curves;
  return { train: train.means(), validation: validation.means(), test: test.means() };
}
