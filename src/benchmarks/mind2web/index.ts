// Mind2Web (Deng et al., 2023) as an offline replay, with the step rules of Evolving-RL (arXiv 2605.10663). Unlike the
// benchmark's own baseline, we draw candidates at random and use no ranker. Unlike in Evolving-RL's code, the right
// element is listed at any depth, and an episode goes on past an error unless it is told to stop. The prompts are our own.
import { range, sum } from '../../core/arrays.js';
import { defineEnvironment, type EpisodeContext, type Outcome } from '../../core/environment.js';
import { OverrunError } from '../../core/errors.js';
import { isObject } from '../../core/json.js';
import type { Conversation, GenerateRequest, Message } from '../../core/model.js';
import type { Random } from '../../core/random.js';
import { withoutAskedReasoning, withoutReasoning } from '../../core/reasoning.js';
import { unstringify } from '../../data/chat.js';
import type { Fields } from '../../data/table.js';
import { overlapF1 } from '../../environments/graders/f1.js';
import { fold } from '../../environments/graders/reply.js';
import { loadTasks, type Settings, schema } from './load.js';
import { actionOf, labelOf, type PageElement, stepOf, type WebAction, type WebStep, type WebTask } from './task.js';

const GOAL_WORDS = 60;
const PHRASE_WORDS = 6;
const TYPED_ROLES = new Set(['textbox', 'searchbox', 'spinbutton', 'combobox']);

const handleOf = (index: number): string => `e${index + 1}`;

const commandOf = ({ op, value }: WebAction, index: number): string => `${op} ${handleOf(index)} ${value}`.trim();

/** Each run of a few words, without the punctuation around it. */
function phrasesOf(goal: string): string[] {
  const words = goal.split(' ', GOAL_WORDS);
  const runs = words.flatMap((_, start) => range(PHRASE_WORDS).map((more) => words.slice(start, start + more + 1)));
  const phrases = runs.map((run) => /[\p{L}\p{N}](?:.*[\p{L}\p{M}\p{N}])?/u.exec(run.join(' '))?.[0] ?? '');
  return [...new Set(phrases)].filter((phrase) => phrase !== '');
}

/**
 * The actions that a small model may choose. They are made from what it can see alone, so that the list gives nothing
 * away, and so a value that is neither in the goal nor an option is out of its reach.
 */
function actionsOn({ role, options }: PageElement, goal: string): WebAction[] {
  const click: WebAction = { op: 'CLICK', value: '' };
  // A <select> whose options are not in the record has an empty list.
  const op = options ? 'SELECT' : 'TYPE';
  if (!options && !TYPED_ROLES.has(role)) return [click];
  const values = options?.length ? [...new Set(options)] : phrasesOf(goal);
  return [click, ...values.map((value): WebAction => ({ op, value }))];
}

const FULL = {
  replaceable:
    'You are carrying out a task on a website, one action at a time. Choose the action that moves the task forward.',
  format: `First think briefly inside <reason></reason>. Then give exactly one action, in one of these forms:
<action>{"op": "CLICK", "ref": "e1"}</action>
<action>{"op": "TYPE", "ref": "e2", "value": "the text"}</action>
<action>{"op": "SELECT", "ref": "e3", "value": "the option"}</action>`,
  candidates: 50,
  history: Number.POSITIVE_INFINITY,
};
const COMPACT = {
  replaceable: 'You are using a website.',
  format: 'Reply with one action: CLICK e1, TYPE e1 text or SELECT e1 option.',
  candidates: 5,
  history: 3,
};
const SHOWN_OPTIONS = 30;

const styleOf = ({ compact }: Settings) => (compact ? COMPACT : FULL);

/** One right element is always among the candidates, and neither its place nor its handle tells which. */
function shownElements({ elements, action }: WebStep, settings: Settings, random: Random): PageElement[] {
  if (settings.view === 'page') return elements;
  const right = elements.filter(({ node }) => node === action.nodes[0]);
  const others = random.shuffle(elements.filter(({ node }) => node !== action.nodes[0]));
  return random.shuffle([...right, ...others].slice(0, settings.candidates ?? styleOf(settings).candidates));
}

function inFull(element: PageElement): string {
  const { name, details, options = [] } = element;
  const listed = options.slice(0, SHOWN_OPTIONS).map((option) => JSON.stringify(option));
  if (options.length > SHOWN_OPTIONS) listed.push(`and ${options.length - SHOWN_OPTIONS} more`);
  // A nameless element's label has its first detail already.
  const parts = [labelOf(element), ...details.slice(name ? 0 : 1)];
  return listed.length > 0 ? `${parts.join(' ')} options: ${listed.join(', ')}` : parts.join(' ');
}

/** What changes least comes first, so that a task's steps share a prefix. */
function messagesFor(task: WebTask, step: WebStep, shown: readonly PageElement[], settings: Settings): Message[] {
  const { replaceable, format, history } = styleOf(settings);
  const done = step.history.map((action, index) => `${index + 1}. ${action}`).slice(-history);
  const describe = settings.compact ? labelOf : inFull;
  const lines = [
    `Task: ${task.prompt}`,
    ...(task.family ? [`Website: ${task.family}`] : []),
    done.length > 0 ? `Done so far:\n${done.join('\n')}` : 'Done so far: nothing',
    shown.length > 0 ? 'Elements:' : 'Elements: none',
    ...shown.map((element, index) => `[${handleOf(index)}] ${describe(element)}`),
  ];
  return [
    { role: 'system', content: `${replaceable}\n${format}` },
    { role: 'user', content: lines.join('\n') },
  ];
}

interface Prediction extends WebAction {
  /** A handle such as `e3`, or a number. */
  ref: string;
  /** This is set where the reply says that `ref` is a `backend_node_id`. */
  byNode?: true;
}

const BLOCKS = [/<action>(.*?)(?:<\/action>|$)/is, /<tool_call>(.*?)(?:<\/tool_call>|$)/is];
const FENCED = /```(?:\w*\n)?(.*?)(?:```|$)/s;
const COMMAND = /^([a-z]+)\s+\[?(e?\d+)\]?(?:\.$|$|\s*[|:]|\s)(.*)$/is;

const scalar = (value: unknown): string =>
  typeof value === 'string' || typeof value === 'number' ? String(value) : '';

function fromFields(outer: Fields): Prediction | undefined {
  const inner = unstringify(outer.arguments ?? outer.parameters);
  const fields = isObject(inner) ? inner : outer;
  const action = actionOf(scalar(fields.op ?? outer.name), scalar(fields.value));
  const node = scalar(fields.backend_node_id ?? fields.target_bnid).trim();
  const ref = scalar(fields.ref).replace(/[[\]\s]/g, '');
  if (!action || (ref || node) === '') return undefined;
  return ref ? { ...action, ref } : { ...action, ref: node, byNode: true };
}

function fromCommand(command: string): Prediction | undefined {
  const [, op = '', ref = '', rest = ''] = COMMAND.exec(command) ?? [];
  const action = actionOf(op, rest.trim().replace(/^"(.*)"$/s, '$1'));
  return action && { ...action, ref };
}

function fromText(text: string): Prediction | undefined {
  const value = unstringify(text);
  return isObject(value) ? fromFields(value) : fromCommand(text.trim());
}

/** The first action block, or else the whole reply: JSON, a call or a command such as `TYPE e3 Boston`. */
export function parseAction(reply: string): Prediction | undefined {
  // A model that forgets to close <reason> has still given an action.
  const visible = withoutAskedReasoning(reply) || withoutReasoning(reply);
  const block = BLOCKS.map((pattern) => pattern.exec(visible)?.[1]).find((inside) => inside !== undefined);
  const text = block ?? visible;
  return fromText(text) ?? fromText(FENCED.exec(text)?.[1] ?? '');
}

const isSameValue = (left: string, right: string): boolean => fold(left) === fold(right);

/** Mind2Web's operation F1, over the sets of words in the operation and its value. */
export function operationF1(given: WebAction, recorded: WebAction): number {
  const wordsOf = ({ op, value }: WebAction) => new Set(value === '' ? [op] : [op, ...fold(value).split(' ')]);
  return overlapF1([...wordsOf(given)], [...wordsOf(recorded)]);
}

interface Verdict {
  correct: boolean;
  rightElement: boolean;
  f1: number;
  /** It completes "Step 2: …". It never names the recorded action, which a retry could copy. */
  account: string;
}

const missed = (account: string): Verdict => ({ correct: false, rightElement: false, f1: 0, account });

/** A bare number is a handle where there is such a handle, and otherwise a `backend_node_id`. */
function elementNamed(
  { ref, byNode }: Prediction,
  shown: readonly PageElement[],
  step: WebStep,
): PageElement | undefined {
  const handled = byNode ? undefined : shown[Number(/^e?(\d+)$/i.exec(ref)?.[1]) - 1];
  return handled ?? step.elements.find(({ node }) => node === ref);
}

function grade(prediction: Prediction | undefined, shown: readonly PageElement[], step: WebStep): Verdict {
  if (!prediction) return missed('the reply had no action that could be read');
  const { action } = step;
  const f1 = operationF1(prediction, action);
  const element = elementNamed(prediction, shown, step);
  if (!element) return { ...missed('the action named no listed element'), f1 };

  const rightElement = action.nodes.includes(element.node);
  const checks: [passed: boolean, fault: string][] = [
    [action.nodes.length > 0, 'could not be right, because the recording lost the element'],
    [rightElement, 'was the wrong element'],
    [prediction.op === action.op, 'was the right element but the wrong operation'],
    [isSameValue(prediction.value, action.value), 'was the right element but the wrong value'],
  ];
  const fault = checks.find(([passed]) => !passed)?.[1];
  const did = `${prediction.op}${prediction.value && ` ${JSON.stringify(prediction.value)}`} on ${labelOf(element)}`;
  return { correct: !fault, rightElement, f1, account: `${did} ${fault ?? 'was right'}` };
}

/**
 * Metrics are averaged over episodes, so each ratio of sums is given as two counts. No step's prompt depends on an
 * earlier reply, so an episode that went on past an error also tells how one that stopped there would have ended.
 */
function outcomeOf(verdicts: readonly Verdict[], steps: number, stopAtError: boolean): Outcome {
  const correctSteps = verdicts.filter(({ correct }) => correct).length;
  const firstError = verdicts.findIndex(({ correct }) => !correct);
  const success = firstError === -1;
  const untilError = {
    correctUntilError: success ? steps : firstError,
    attemptedUntilError: success ? steps : firstError + 1,
  };
  const overAllSteps = {
    steps,
    correctSteps,
    stepAccuracy: correctSteps / steps,
    elementAccuracy: verdicts.filter(({ rightElement }) => rightElement).length / steps,
    operationF1: sum(verdicts.map(({ f1 }) => f1)) / steps,
  };
  const feedback = [
    `Right steps: ${correctSteps} of ${steps}.${verdicts.length < steps ? ' The first wrong one ended the task.' : ''}`,
    ...verdicts.map(({ account }, index) => `Step ${index + 1}: ${account}.`),
  ].join('\n');
  const metrics = stopAtError ? untilError : { ...overAllSteps, ...untilError };
  return { reward: correctSteps / steps, success, feedback, metrics };
}

function requestFor(task: WebTask, step: WebStep, shown: readonly PageElement[], settings: Settings): GenerateRequest {
  const messages = messagesFor(task, step, shown, settings);
  if (!settings.compact || shown.length === 0) return { messages, stop: ['</action>'] };
  const choices = shown.flatMap((one, index) => actionsOn(one, task.prompt).map((action) => commandOf(action, index)));
  return { messages, choices };
}

async function run(task: WebTask, { model, settings, random, signal }: EpisodeContext<Settings>): Promise<Outcome> {
  const verdicts: Verdict[] = [];
  const callRewards: number[] = [];
  let overrun: OverrunError | undefined;
  for (const index of task.actions.keys()) {
    signal.throwIfAborted();
    const step = stepOf(task, index);
    const shown = shownElements(step, settings, random);
    try {
      const { text, stop } = await model.generate(requestFor(task, step, shown, settings));
      const verdict = stop === 'length' ? missed('the reply was cut off') : grade(parseAction(text), shown, step);
      verdicts.push(verdict);
      callRewards.push(Number(verdict.correct));
    } catch (error) {
      // One long page costs its own step and not the others'. No call is recorded for it.
      if (!(error instanceof OverrunError && error.limit === 'context')) throw error;
      overrun = error;
      verdicts.push(missed("the page did not fit the model's context"));
    }
    if (settings.stopAtError && !verdicts.at(-1)?.correct) break;
  }
  // Where nothing fitted, the user has to hear of it.
  if (overrun && callRewards.length === 0) throw overrun;
  return { ...outcomeOf(verdicts, task.actions.length, settings.stopAtError), callRewards };
}

/** It returns nothing where no reply that the model could give is right. */
function rightReply({ prompt }: WebTask, { action }: WebStep, shown: readonly PageElement[], { compact }: Settings) {
  const replies = shown.flatMap((element, index) => {
    if (!action.nodes.includes(element.node)) return [];
    const { op, value } = action;
    if (compact) {
      const offered = actionsOn(element, prompt).find((one) => one.op === op && isSameValue(one.value, value));
      return offered ? commandOf(offered, index) : [];
    }
    const json = `{"op": "${op}", "ref": "${handleOf(index)}"${value && `, "value": ${JSON.stringify(value)}`}}`;
    return `<reason>The task needs ${labelOf(element)} next.</reason>\n<action>${json}</action>`;
  });
  return replies[0];
}

/** Each step is a chat of its own, so one is drawn. A task in which none can be answered teaches nothing. */
function demonstrate(task: WebTask, { settings, random }: { settings: Settings; random: Random }): Conversation {
  let messages: Conversation['messages'] = [];
  for (const index of random.shuffle(range(task.actions.length))) {
    const step = stepOf(task, index);
    const shown = shownElements(step, settings, random);
    const content = rightReply(task, step, shown, settings);
    messages = messagesFor(task, step, shown, settings);
    if (content) return { messages: [...messages, { role: 'assistant', content }] };
  }
  return { messages };
}

/**
 * An offline replay of Mind2Web's website tasks. The reward is the share of a task's steps that were right.
 * @example
 * await train({ method: sft(), environment: mind2web, data: 'Mind2Web', model });
 */
export const mind2web = defineEnvironment({
  name: 'mind2web',
  description: "Choose each next action in Mind2Web's recorded website tasks",
  settings: schema,
  tasks: loadTasks,
  run,
  failureMetrics: ({ actions }, { settings }): Record<string, number> =>
    settings.stopAtError
      ? {}
      : { steps: actions.length, correctSteps: 0, stepAccuracy: 0, elementAccuracy: 0, operationF1: 0 },
  rates: { accuracyUntilError: ['correctUntilError', 'attemptedUntilError'] },
  demonstrate,
  replaceable: ({ settings }) => styleOf(settings).replaceable,
});
