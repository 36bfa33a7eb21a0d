// The workshop is a diagnostic, built so that reward alone almost never finds the answer and the feedback always holds it.

import { z } from 'zod';
import { at } from '../core/arrays.js';
import type { EpisodeContext, Outcome, RecordedCall, Splits, Task, TaskSource, Tools } from '../core/environment.js';
import { defineEnvironment } from '../core/environment.js';
import { fieldsOf } from '../core/json.js';
import { addToPrompt, type Conversation, type Message, type ToolCall } from '../core/model.js';
import { createRandom, type Random } from '../core/random.js';
import { withoutReasoning } from '../core/reasoning.js';
import { fill } from '../core/text.js';
import { callText, describeTools, everyCall } from '../core/tools.js';
import { compactPrompts } from '../environments/compact-prompts.js';
import { toolLoop, turnsOf } from '../environments/loops.js';
import { toOpenAiTools } from '../models/tools.js';

const words = (text: string): string[] => text.trim().split(/\s+/);

export const TOOLS = words(`
  saw drill file clamp glue hammer brush chisel plane rake pump press tape iron wrench punch`);
export const LASTING_CUES = words('Always Forever Normally Usually');
export const ONE_OFF_CUES = words(`
  Today Once Yesterday Tonight Briefly Lately Earlier Recently Monday Tuesday Friday Sunday`);
const SIZES = words('small large tall short wide narrow heavy light');
const COLOURS = words('red blue green black white brown grey pink');
export const NOTES = 4;
export const STEPS = 3;

export const THINGS = words(`
  kettle chair lamp clock boat drum kite sled bench shelf table desk stool bed door gate
  fence ladder bucket barrel basket box chest crate tray bowl plate cup mug jug pot pan
  spoon fork knife bell horn flute harp guitar piano violin whistle wheel cart wagon bike canoe
  raft paddle mast sail tent hut shed barn tower bridge roof window mirror frame vase statue
  doll puppet robot rocket train truck tractor trailer crane scale compass globe lens camera radio fan
  heater stove sink tub towel rug pillow blanket curtain hat boot glove belt coat mask helmet
  shield sword bow crown ring chain lock key hook nail pipe hose net cage nest swing`);

/** Every three different tools of the first so many, in every order. */
function proceduresOf(rack: number): string[] {
  const tools = TOOLS.slice(0, rack);
  return tools
    .flatMap((first) => tools.flatMap((second) => tools.map((third) => [first, second, third])))
    .filter((steps) => new Set(steps).size === STEPS)
    .map((steps) => steps.join(' '));
}

export const PROCEDURES = proceduresOf(TOOLS.length);

/** The ways to ask for a thing, which differ only in words that do not matter. */
export function ordersFor(thing: string): string[] {
  return SIZES.flatMap((size) => COLOURS.map((colour) => `Make a ${thing}, ${size} and ${colour}.`));
}

const worlds = new Map<number, { real: string[]; unused: string[] }>();

/** All procedures in the world's own order. The first ones belong to the things, one each, and the rest to nothing. */
export function dealProcedures(worldSeed: number): { real: string[]; unused: string[] } {
  const known = worlds.get(worldSeed);
  if (known) return known;
  const unused = createRandom('workshop', worldSeed).shuffle(PROCEDURES);
  const world = { real: unused.splice(0, THINGS.length), unused };
  worlds.set(worldSeed, world);
  return world;
}

type Note = { text: string; procedure: string };

/** The procedure under a lasting cue, shuffled among decoys under one-off cues. */
export function notesOn(procedure: string, decoys: readonly string[], random: Random, count = NOTES): Note[] {
  const note = (cue: string, steps: string): Note => ({ text: `${cue} ${steps}.`, procedure: steps });
  const cues = random.shuffle(ONE_OFF_CUES).slice(0, count - 1);
  const others = cues.map((cue) => note(cue, random.pick(decoys)));
  return random.shuffle([note(random.pick(LASTING_CUES), procedure), ...others]);
}

export function feedbackOf(won: boolean, notes: readonly Note[]): string {
  return [won ? 'Right.' : 'Wrong.', ...notes.map(({ text }) => text)].join(' ');
}

const REPLACEABLE = 'You run a workshop.';
const TOOLS_FORMAT = 'Use three different tools, in the right order.';
const ANSWER_FORMAT = `Reply with three of: ${TOOLS.join(' ')}`;

export const openingOf = (order: string, mode: Settings['mode']): Message[] => [
  { role: 'system', content: `${REPLACEABLE} ${mode === 'tools' ? TOOLS_FORMAT : ANSWER_FORMAT}` },
  { role: 'user', content: order },
];

/** With `mode=tools`, a thing is made a step at a time, and one wrong tool ruins it for good. */
const [GOOD, RUINED] = ['good', 'ruined'] as const;

const schemas = (rack: number) => ({
  inputSchema: { type: 'object', properties: { tool: { enum: TOOLS.slice(0, rack) } }, required: ['tool'] },
  outputSchema: z.enum([GOOD, RUINED]),
});

/** The results of using these tools in turn. */
function callsOf(used: readonly unknown[], procedure: string): RecordedCall[] {
  const right = stepsRight(used, procedure);
  return used.map((tool, step) => ({ name: 'use', arguments: { tool }, result: step < right ? GOOD : RUINED }));
}

function stepsRight(used: readonly unknown[], procedure: string): number {
  const wrong = procedure.split(' ').findIndex((tool, step) => used[step] !== tool);
  return wrong === -1 ? STEPS : wrong;
}

export const rightCalls = (procedure: string): RecordedCall[] => callsOf(procedure.split(' '), procedure);

function toolsFor(procedure: string, rack: number): Tools {
  const used: string[] = [];
  function execute({ tool }: { tool: string }): string {
    used.push(tool);
    return stepsRight(used, procedure) === used.length ? GOOD : RUINED;
  }
  return { use: { ...schemas(rack), execute } };
}

async function playByTools({ prompt, procedure }: WorkshopTask, context: EpisodeContext<Settings>): Promise<Outcome> {
  const { model, tools, settings, random } = context;
  const everyUse = everyCall(tools) ?? [];
  const { calls } = await toolLoop({
    model,
    tools,
    messages: openingOf(prompt, 'tools'),
    choices: (made) => everyUse.filter((choice) => !made.some((call) => callText(call) === choice)),
    maxTurns: STEPS,
    until: (made) => made.length >= STEPS || made.some(({ result }) => result === RUINED),
  });
  const toolOf = (call: ToolCall): unknown => call.name === 'use' && fieldsOf(call.arguments).tool;
  const right = stepsRight(calls.map(toolOf), procedure);
  const success = right === STEPS;
  const notes = notesOn(procedure, proceduresOf(settings.rack), random);
  return { reward: right / STEPS, success, feedback: feedbackOf(success, notes) };
}

const anyOrder = (random: Random): string => random.pick(ordersFor(random.pick(THINGS)));

/** It teaches the form of a call and nothing else: both the guesses and the procedure are drawn afresh. */
function guessingChat(rack: number, random: Random): Conversation {
  const procedures = proceduresOf(rack);
  const calls = callsOf(random.pick(procedures).split(' '), random.pick(procedures));
  const made = calls.slice(0, calls.findIndex(({ result }) => result === RUINED) + 1 || STEPS);
  return {
    messages: [...openingOf(anyOrder(random), 'tools'), ...turnsOf(made).slice(0, -1)],
    tools: toOpenAiTools(describeTools({ use: schemas(rack) })),
  };
}

const SHARES = { writing: 0.4, readingTip: 0.4, following: 0.3, oldTip: 0.5 };

/**
 * It teaches copying, but not what to copy: a tip is any one of the notes, and advice is mostly ignored. Every procedure
 * is drawn afresh from `unused`, so nothing here tells how to make anything.
 */
export function warmStartChat(unused: readonly string[], random: Random): Conversation {
  const messages = openingOf(anyOrder(random), 'answer');
  const drawNotes = () => notesOn(random.pick(unused), unused, random);
  const notes = drawNotes();
  const [note, guess, feedback] = [random.pick(notes), random.pick(unused), feedbackOf(false, notes)];
  const kind = random();
  if (kind < SHARES.writing) {
    const memory = random() < SHARES.oldTip ? random.pick(drawNotes()).text : undefined;
    return {
      messages: [
        ...messages,
        { role: 'assistant', content: guess },
        { role: 'user', content: fill(compactPrompts.lesson, { feedback, memory }) },
        { role: 'assistant', content: note.text },
      ],
    };
  }
  const advice =
    kind < SHARES.writing + SHARES.readingTip
      ? fill(compactPrompts.guidance, { lesson: note.text })
      : fill(compactPrompts.retry, { replies: guess, feedback });
  const content = random() < SHARES.following ? note.procedure : random.pick(unused);
  return { messages: [...addToPrompt(messages, advice, 'first'), { role: 'assistant', content }] };
}

const FAMILIES = { train: 64, test: 32 };
const TASKS_A_FAMILY = { train: 32, unseen: 8, practice: 8, mostHeldOut: 16 };
const SEEN_TASKS = 128;

const schema = z.object({
  families: z.int().min(1).max(FAMILIES.train).default(8).describe('Things whose making is trained'),
  heldOut: z
    .enum(['both', 'tasks', 'families'])
    .default('both')
    .describe('Score new tasks of trained families, unseen families, or both'),
  mode: z.enum(['answer', 'tools']).default('answer').describe('Name the three tools at once, or use them one by one'),
  rack: z.int().min(STEPS).max(TOOLS.length).default(4).describe('Tools to choose from, with mode=tools'),
  notes: z.int().min(0).max(NOTES).default(0).describe('Notes that come with each order, one of them the lasting one'),
  worldSeed: z.int().min(0).default(0).describe('Decides how each thing is made'),
});
type Settings = z.output<typeof schema>;

export interface WorkshopTask extends Task {
  procedure: string;
}

function makeTasks({ settings }: TaskSource<Settings>): Splits<WorkshopTask> {
  // A small rack has fewer procedures than there are things, so they come round again.
  const onRack = createRandom('workshop', settings.worldSeed).shuffle(proceduresOf(settings.rack));
  const { real, unused } =
    settings.mode === 'tools' ? { real: onRack, unused: onRack } : dealProcedures(settings.worldSeed);
  const families = THINGS.map((family, index) =>
    createRandom('workshop', family)
      .shuffle(ordersFor(family))
      .map((order, number) => {
        const [id, procedure] = [`${family}-${number}`, at(real, index % real.length)];
        const notes = settings.notes ? notesOn(procedure, unused, createRandom('workshop', id), settings.notes) : [];
        return { id, prompt: [order, ...notes.map(({ text }) => text)].join(' '), family, procedure };
      }),
  );
  const take = (from: WorkshopTask[][], start: number, count: number): WorkshopTask[] =>
    from.flatMap((tasks) => tasks.slice(start, start + count));
  const { train, unseen, practice, mostHeldOut } = TASKS_A_FAMILY;
  const trained = families.slice(0, settings.families);
  const untrained = settings.heldOut === 'tasks' ? [] : families.slice(FAMILIES.train);
  const seen = settings.heldOut === 'families' ? 0 : Math.min(Math.ceil(SEEN_TASKS / trained.length), mostHeldOut);
  return {
    train: take(trained, 0, train),
    validation: [...take(trained, train, seen), ...take(untrained.slice(FAMILIES.test), 0, unseen)],
    test: [...take(trained, train + seen, seen), ...take(untrained.slice(0, FAMILIES.test), 0, unseen)],
    practice: take(untrained, unseen, practice),
  };
}

/** The last three tools that a reply names, whatever it puts between them. */
function toolsIn(reply: string): string {
  const said = withoutReasoning(reply).toLowerCase();
  const named = said.split(/[^a-z]+/).filter((word) => TOOLS.includes(word));
  return named.slice(-STEPS).join(' ');
}

/**
 * A diagnostic for methods that learn from feedback. It makes its own tasks.
 * @example
 * await train({ method: erl(), environment: workshop, model });
 */
export const workshop = defineEnvironment({
  name: 'workshop',
  description: 'A diagnostic: name the three tools that make a thing, which only the feedback tells',
  settings: schema,
  tasks: makeTasks,
  clusterByFamily: true,
  replaceable: () => REPLACEABLE,
  gradesTranscript: true,
  simulated: true,
  isFailure: (result) => result === RUINED,
  tools: ({ procedure }, { settings }) => (settings.mode === 'tools' ? toolsFor(procedure, settings.rack) : {}),
  recorded: ({ procedure }) => rightCalls(procedure),
  demonstrate: (_, { settings: { mode, rack, worldSeed }, random }) =>
    mode === 'tools' ? guessingChat(rack, random) : warmStartChat(dealProcedures(worldSeed).unused, random),
  async run(task, context) {
    const { prompt, procedure } = task;
    const { model, settings, random } = context;
    if (settings.mode === 'tools') return playByTools(task, context);
    const { text } = await model.generate({ messages: openingOf(prompt, 'answer'), choices: PROCEDURES });
    const success = toolsIn(text) === procedure;
    const notes = notesOn(procedure, dealProcedures(settings.worldSeed).unused, random);
    return { reward: Number(success), success, feedback: feedbackOf(success, notes) };
  },
});
