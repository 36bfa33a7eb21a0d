// The commands that look into a memory and change it.
import { sum } from '../../core/arrays.js';
import { InputError } from '../../core/errors.js';
import { counted, oneLine, percent } from '../../core/text.js';
import { DEFAULT_SCOPE } from '../../memory/input.js';
import { fileOf } from '../../memory/store/open.js';
import type { Entry, ForgetTarget, Memory, MemoryReport, ReportGroup } from '../../memory/types.js';
import type { CommandContext as Context } from '../context.js';
import { formatScore, plain, print, printJson, table } from '../terminal.js';
import { embedderOf, entries, type MemoryFlags as Flags, withMemory } from './store.js';

function preview(text: string, length: number): string {
  const characters = [...oneLine(plain(text))];
  return characters.length > length ? `${characters.slice(0, length - 1).join('')}…` : characters.join('');
}

function entryTable(found: readonly (Entry & { similarity?: number })[]): string {
  const similarity = found[0]?.similarity === undefined ? [] : ['similarity'];
  const rows = found.map((entry) => [
    preview(entry.id, Number.POSITIVE_INFINITY),
    preview(entry.scope, 24),
    ...(entry.similarity === undefined ? [] : [entry.similarity.toFixed(2)]),
    entry.utility.toFixed(2),
    String(entry.outcomes),
    preview(entry.intent, 40),
    preview(`${entry.pinned ? '(pinned) ' : entry.retiredAt ? '(retired) ' : ''}${entry.lesson}`, 60),
  ]);
  return table([['id', 'scope', ...similarity, 'utility', 'outcomes', 'intent', 'lesson'], ...rows]);
}

const say = ({ json }: Flags, result: object, words: string): void => (json ? printJson(result) : print(words));
const sizeOf = async (memory: Memory): Promise<number> => sum((await memory.scopes()).map((scope) => scope.entries));

function show(found: readonly Entry[], flags: Flags, whenEmpty: string): void {
  if (flags.json) for (const entry of found) printJson(entry);
  else print(found.length > 0 ? entryTable(found) : whenEmpty);
}

export async function listCommand(flags: Flags, context: Context): Promise<void> {
  const { scope, order, limit, offset } = flags;
  const found = await withMemory(flags, context, {}, (memory) => memory.list({ scope, order, limit, offset }));
  show(found, flags, 'No entries.');
}

export async function searchCommand(task: string, flags: Flags, context: Context): Promise<void> {
  const { scope, unit, alsoRead, limit } = flags;
  const embedder = embedderOf(flags, context);
  const found = await withMemory({ ...flags, scope: scope ?? DEFAULT_SCOPE }, context, { embedder }, (memory) =>
    memory.search(task, { scope, unit, alsoRead, limit, choices: flags.choice }),
  );
  show(found.entries, flags, 'A recall would show nothing for this task.');
  const { suggestion, scores = {} } = found;
  if (suggestion === undefined) return;
  const rows = Object.entries(scores)
    .sort(([, left], [, right]) => right - left)
    .map(([choice, score]) => [plain(choice), score.toFixed(2)]);
  say(flags, { suggestion, scores }, `\nSuggestion: ${plain(suggestion)}\n${table([['choice', 'score'], ...rows])}`);
}

export async function addCommand(intent: string, lesson: string, flags: Flags, context: Context): Promise<void> {
  if (!intent.trim() || !lesson.trim()) throw new InputError('Give both an intent and a lesson, each in quotes.');
  const entry = await withMemory(flags, context, { create: true, embedder: embedderOf(flags, context) }, (memory) =>
    memory.add({ intent, lesson, scope: flags.scope, unit: flags.unit, pinned: flags.pin }),
  );
  show([entry], flags, '');
}

export async function pinCommand(id: string, pinned: boolean, flags: Flags, context: Context): Promise<void> {
  show([await withMemory(flags, context, {}, (memory) => memory.edit(id, { scope: flags.scope, pinned }))], flags, '');
}

export async function shareCommand(id: string | undefined, flags: Flags, context: Context): Promise<void> {
  // `share $ID` with an empty variable must not publish the scope.
  if ((id === undefined) === (flags.all === undefined)) throw new InputError("Give either an entry's id or --all.");
  const target = { scope: flags.scope, ...(id !== undefined && { id }) };
  const shared = await withMemory(flags, context, {}, (memory) => memory.share(target));
  say(
    flags,
    { entries: shared },
    `Shared ${entries(shared)} with everybody in the scope "${flags.scope ?? DEFAULT_SCOPE}".`,
  );
}

function targetOf(id: string | undefined, { unit, all, scope }: Flags): ForgetTarget {
  if ([id, unit, all].filter((given) => given !== undefined).length === 1) {
    if (id !== undefined) return { id, scope };
    if (unit !== undefined) return { unit, scope };
    if (scope !== undefined) return { scope };
  }
  // `--scope S $ID` with an empty variable must not erase the scope.
  throw new InputError("Say what to forget: an entry's id, or --unit UNIT, or --scope SCOPE --all.");
}

export async function forgetCommand(id: string | undefined, flags: Flags, context: Context): Promise<void> {
  const target = targetOf(id, flags);
  const erased = await withMemory(flags, context, {}, (memory) => memory.forget(target));
  if (id !== undefined && erased.entries === 0) {
    throw new InputError(
      `There is no entry "${id}" in the scope "${flags.scope ?? DEFAULT_SCOPE}". ` +
        "`seasoned memory list` gives each entry's id and scope.",
    );
  }
  const isMatch = erased.entries + erased.recalls > 0 || erased.versions !== undefined;
  if (!isMatch) {
    const what = flags.unit === undefined ? `the scope "${flags.scope}"` : `the unit "${flags.unit}"`;
    context.onProgress({ kind: 'warning', message: `Nothing matches ${what}, so nothing was erased. Check its name.` });
  }
  const quoting = erased.quoting ? ` Its words were also taken out of ${erased.quoting} of other units'.` : '';
  if (flags.json) printJson(erased);
  else if (isMatch) print(`Erased ${entries(erased.entries)} and ${counted(erased.recalls, 'recall')}.${quoting}`);
  for (const { scope, id, isLive } of flags.json ? [] : (erased.versions ?? [])) {
    const fate = isLive
      ? 'It is live, and the next round of `improve` or `serve --learn` replaces it.'
      : 'Its weights are deleted.';
    print(`The version ${id} of the scope "${scope}" was trained on it. ${fate}`);
  }
}

export async function rewindCommand(
  date: string,
  { scope = DEFAULT_SCOPE, ...flags }: Flags,
  context: Context,
): Promise<void> {
  const done = await withMemory(flags, context, {}, (memory) => memory.rewind(date, { scope }));
  const kept = done.kept > 0 ? ` Kept ${entries(done.kept)} that you added, edited or pinned since.` : '';
  say(
    flags,
    done,
    `Put the scope "${scope}" back to ${new Date(date).toISOString()}: took back ${counted(done.recalls, 'recall')}, ` +
      `retired ${entries(done.retired)} and restored ${done.restored}.${kept}`,
  );
}

function verdict({ lift }: MemoryReport): string {
  if (!lift) {
    return 'No lift can be measured yet. It needs rewards for two recalls or units whose notes were withheld.';
  }
  const meaning = lift.low > 0 ? 'Memory helps.' : lift.high < 0 ? 'Memory does harm.' : 'No effect is shown so far.';
  return `Lift in mean reward, with its 95% interval: ${formatScore(lift, true)}. ${meaning}`;
}

export async function reportCommand(flags: Flags, context: Context): Promise<void> {
  const { scope, limit, since } = flags;
  const report = await withMemory(flags, context, {}, (memory) => memory.report({ scope, limit, since }));
  if (flags.json) return printJson(report);
  print(`${entries(report.entries)}; ${counted(report.rewarded, 'recall')} rewarded, ${report.waiting} waiting.\n`);
  if (report.memory.n + report.control.n > 0) {
    const row = (name: string, { n, units, mean }: ReportGroup) => [name, `${n}`, `${units}`, mean?.toFixed(3) ?? '-'];
    const header = ['group', 'recalls', 'units', 'mean reward'];
    print(`${table([header, row('memory', report.memory), row('control', report.control)])}\n`);
  }
  print(verdict(report));
  const withheld = report.withholding ? ` They are now withheld from ${percent(report.withholding)} of recalls.` : '';
  print(`Notes added about ${counted(report.tokens, 'token')} to prompts.${withheld}`);
  if (report.student) {
    const { requests, share, tokensSaved } = report.student;
    const saved = `That saved about ${counted(tokensSaved, 'token')} of the hosted model's.`;
    print(`A student answered ${counted(requests, 'request')}, or ${percent(share)} of all. ${saved}`);
  }
  if (report.mostUseful.length > 0) print(`\nMost useful\n${entryTable(report.mostUseful)}`);
  // In a small memory the two lists meet.
  const least = report.leastUseful.filter(({ id }) => report.mostUseful.every((entry) => entry.id !== id));
  if (least.length > 0) print(`\nLeast useful\n${entryTable(least)}`);
}

export async function calibrateCommand(flags: Flags, context: Context): Promise<void> {
  const scope = flags.scope ?? DEFAULT_SCOPE;
  const embedder = embedderOf(flags, context);
  const threshold = await withMemory({ ...flags, scope }, context, { embedder }, async (memory) => {
    if ((await memory.list({ scope, limit: 2 })).length === 2) return memory.calibrate({ scope });
    throw new InputError(`Calibration needs at least two entries in the scope "${scope}". Add or import some first.`);
  });
  say(
    flags,
    { scope, threshold },
    `The scope "${scope}" now recalls entries with a similarity above ${threshold.toFixed(3)}.`,
  );
}

export async function reembedCommand(flags: Flags, context: Context): Promise<void> {
  const opening = { embedder: embedderOf(flags, context), reembed: true };
  const count = await withMemory(flags, context, opening, sizeOf);
  say(flags, { entries: count }, `Embedded ${entries(count)} again. Utilities are kept; calibrate each scope anew.`);
}

export async function copyCommand(destination: string, flags: Flags, context: Context): Promise<void> {
  const url = fileOf(destination) ?? destination;
  await withMemory(flags, context, {}, (memory) => memory.copyTo(url));
  const count = await withMemory({ memory: url }, context, {}, sizeOf);
  say(
    flags,
    { entries: count },
    `Copied ${entries(count)}, with their histories and all recalls. The original is left as it was.`,
  );
}
