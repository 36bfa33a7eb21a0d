/**
 * What may cross from one unit to another. An entry is shown whole only to its own unit, unless it is the operator's.
 * Others get its tools' names, an answer that is among their own choices, any wording that three units have in common,
 * and a written lesson that repeats nothing particular.
 */
import { fieldsOf } from '../../core/json.js';
import type { Message, ToolCall } from '../../core/model.js';
import { abridge, oneLine } from '../../core/text.js';
import { parseRecord, recordText, verdictOf } from '../lessons/text.js';
import type { Entry, EntrySource, LessonEpisode, Sharing } from '../types.js';
import { digestOf, isAnonymous } from '../units.js';
import { hasNameOrNumber, rarePhrasesIn } from './words.js';

/** How many units must have a wording before it is common. */
export const QUORUM = 3;
const STEPS_CHARACTERS = 600;
/** A lesson with more rare phrases than this is mostly quotation. */
const MOST_PHRASES = 20;

export const EVERYONE = 'everyone';
/** Calls with no unit come from one person, the scope's owner. */
export const audienceOfUnit = (unit: string | undefined): string => (unit === undefined ? 'owner' : `unit ${unit}`);

export const isOperators = ({ kind, unit }: EntrySource): boolean => kind === 'added' && unit === undefined;

/** Who is shown an entry whole. */
export function audienceOf(source: EntrySource, { everyone }: Sharing): string {
  return everyone || isOperators(source) ? EVERYONE : audienceOfUnit(source.unit);
}

type Said = Pick<LessonEpisode, 'task' | 'transcript' | 'feedback'>;

const wordingOf = (text: string): string => digestOf(oneLine(text).toLowerCase());
const callsIn = (transcript: readonly Message[]): ToolCall[] => transcript.flatMap(({ toolCalls = [] }) => toolCalls);

/** A model may key an object by a person or an id, so a name crosses only if it looks like a programmer's. */
const isIdentifier = (name: string): boolean => /^[a-zA-Z_$][\w.:/-]{0,79}$/.test(name) && !/\d{3}/.test(name);

function stepsOf(calls: readonly ToolCall[], said: string): string | undefined {
  const isArgument = (key: string): boolean =>
    isIdentifier(key) && !(said.includes(key) && hasNameOrNumber(`a ${key}`));
  const steps = calls
    .filter(({ name }) => isIdentifier(name))
    .map(({ name, arguments: input }) => `${name}(${Object.keys(fieldsOf(input)).filter(isArgument).join(', ')})`);
  return abridge(steps.join(', '), STEPS_CHARACTERS) || undefined;
}

export function valuesIn(input: unknown): string[] {
  return typeof input === 'object' ? Object.values(input ?? {}).flatMap(valuesIn) : [String(input)];
}

/** The wordings that must be common before a written lesson crosses. */
function phrasesOf(lesson: string, texts: readonly string[], calls: readonly ToolCall[] = []): string[] {
  // Naming a tool is no quotation of the episode.
  const names = calls.map(({ name }) => name).filter((name) => isIdentifier(name) && /[_.]|[a-z][A-Z]/.test(name));
  const prose = [...new Set(names)].reduce((text, name) => text.replaceAll(name, 'it'), lesson);
  const values = calls.flatMap(({ arguments: input }) => valuesIn(input));
  const phrases = rarePhrasesIn(prose, texts, values);
  return phrases && phrases.length <= MOST_PHRASES ? phrases.map(wordingOf) : [wordingOf(lesson)];
}

/**
 * Each task of a stranger has a unit of its own, so one chat could fill a quorum alone. Strangers are therefore told
 * apart by how their chats open, and further only at a first turn that holds nothing particular.
 */
function strangerOf(unit: string, { task, transcript }: Said, lesson: string): string | null {
  const asked = transcript.filter(({ role }) => role === 'user');
  const opening = wordingOf(asked[0]?.content ?? task);
  const { answer = '', feedback = '' } = parseRecord(lesson) ?? { answer: lesson };
  if ([task, answer, feedback].some(hasNameOrNumber)) return asked.length > 1 ? null : opening;
  return asked.length > 1 ? opening : `${opening} ${digestOf(unit)}`;
}

/** Decided while the episode is at hand, since the entry outlives it. `calls` are those that the lesson may name. */
export function sharingOf(
  lesson: { text: string; isWritten: boolean; calls: readonly ToolCall[] },
  episode: Said,
  unit: string | undefined,
): Sharing {
  const { task, transcript, feedback = '' } = episode;
  const said = [task, ...transcript.filter(({ role }) => role === 'user').map(({ content }) => content)].join('\n');
  const steps = stepsOf(lesson.calls, said);
  const texts = [task, feedback, ...transcript.map(({ content }) => content)];
  return {
    ...(steps !== undefined && { steps }),
    ...(lesson.isWritten && { phrases: phrasesOf(lesson.text, texts, callsIn(transcript)) }),
    ...(unit !== undefined && isAnonymous(unit) && { witness: strangerOf(unit, episode, lesson.text) }),
  };
}

/** In JSON a quote within a value is escaped, so no value can pass for the start of a call. */
const RECORDED_CALL = /(?<=^|[)…], )([\w.:/-]+)\(\{(?="|\})/g;

/** For an entry whose episode is gone. Nothing can then show that a written lesson quotes none of it. */
export function sharingOfText(lesson: string): Sharing {
  const record = parseRecord(lesson);
  if (!record) return { phrases: [wordingOf(lesson)] };
  const calls = [...(record.steps ?? '').matchAll(RECORDED_CALL)].map(([, name = '']) => ({ name, arguments: {} }));
  const steps = stepsOf(calls, '');
  return steps === undefined ? {} : { steps };
}

/** An edited lesson is checked like a written one, against what was private before: mending a word publishes nothing. */
export function sharingOfEdit(old: Pick<Entry, 'intent' | 'lesson'>, sharing: Sharing, lesson: string): Sharing {
  const { steps: _, phrases, ...kept } = sharing;
  return { ...kept, phrases: phrasesOf(lesson, phrases?.length === 0 ? [old.intent] : [old.intent, old.lesson]) };
}

/** After a forgotten unit's words have left a lesson, no digest of them may stay either. */
export function sharingAfterScrub(sharing: Sharing, lesson: string, scrub: (text: string) => string): Sharing {
  const { steps, phrases } = sharing;
  return { ...sharing, steps: steps && scrub(steps), phrases: phrases?.length ? [wordingOf(lesson)] : phrases };
}

/** The wordings that an entry's unit bears witness to. */
export function wordingsOf(
  { intent, lesson, source }: Pick<Entry, 'intent' | 'lesson' | 'source'>,
  { phrases, witness = digestOf(source.unit ?? null) }: Sharing,
): { wording: string; witness: string }[] {
  if (witness === null) return [];
  const { answer, feedback } = (phrases === undefined && parseRecord(lesson)) || {};
  const told = phrases ?? [answer, feedback].flatMap((text) => (text === undefined ? [] : wordingOf(text)));
  // A stranger who sends one message three times is not three people who have it in common.
  const [opening = ''] = witness.split(' ');
  const witnesses = new Map(told.map((wording) => [wording, witness])).set(wordingOf(intent), opening);
  return [...witnesses].map(([wording, witness]) => ({ wording, witness }));
}

/** A stranger's later turn has the witness of its opening alone, and adds nothing to a first turn with that opening. */
export function isQuorum(witnesses: readonly string[]): boolean {
  return witnesses.filter((one) => !witnesses.some((other) => other.startsWith(`${one} `))).length >= QUORUM;
}

/** Every wording that `sharedView` may ask about. */
export const wordingsAskedOf = (entry: Entry, sharing: Sharing): string[] =>
  wordingsOf(entry, { ...sharing, witness: '' }).map(({ wording }) => wording);

export interface Viewer {
  common: ReadonlySet<string>;
  isChoice(answer: string): boolean;
  successReward: number;
}

/** An entry as other units may see it, if any of it crosses. `isChoice` says that its answer crossed as a choice. */
export function sharedView(
  entry: Entry,
  { steps, phrases }: Sharing,
  { common, isChoice, successReward }: Viewer,
): { entry: Entry; isChoice: boolean } | undefined {
  const ifCommon = (text: string | undefined): string | undefined =>
    text !== undefined && common.has(wordingOf(text)) ? text : undefined;
  const { kind, reward } = entry.source;
  const record = (phrases === undefined && parseRecord(entry.lesson)) || {
    verdict: verdictOf(reward ?? 1, successReward),
  };
  const chosen = record.answer !== undefined && isChoice(record.answer) ? record.answer : undefined;
  const lesson = phrases?.every((phrase) => common.has(phrase))
    ? entry.lesson
    : recordText({ ...record, steps, answer: chosen ?? ifCommon(record.answer), feedback: ifCommon(record.feedback) });
  if (!lesson) return undefined;
  const source = { kind, ...(reward !== undefined && { reward }) };
  return { entry: { ...entry, intent: ifCommon(entry.intent) ?? '', lesson, source }, isChoice: chosen !== undefined };
}
