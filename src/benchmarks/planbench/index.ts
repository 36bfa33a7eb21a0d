// Plan generation as in PlanBench (Valmeekam et al., 2023), on any STRIPS or ADL domain. Except in the official mode,
// the prompts are our own and show the PDDL itself.

import { at } from '../../core/arrays.js';
import { defineEnvironment, type EpisodeContext, type Outcome, type Tools } from '../../core/environment.js';
import { InputError } from '../../core/errors.js';
import { fieldsOf } from '../../core/json.js';
import type { Conversation, Message, Model, ToolCall } from '../../core/model.js';
import type { Random } from '../../core/random.js';
import { counted } from '../../core/text.js';
import { callId, describeTools, everyCall } from '../../core/tools.js';
import { toolLoop, turnsOf } from '../../environments/loops.js';
import { toOpenAiTools } from '../../models/tools.js';
import {
  type CommandGame,
  commandIn,
  commandsIn,
  playTurns,
  replyFormat,
  showTurns,
  taggedReply,
} from '../command-game.js';
import type { State } from '../pddl/query.js';
import { findPlan, type GroundAction, MAX_STATES, type PddlSimulator } from '../pddl/simulator.js';
import { INSTANCE, loadProblems, type PlanTask, type Settings, schema } from './load.js';
import { actionNamed, actionsIn, argumentsOf, carryOut, sentenceOf, winningMoves } from './plans.js';

const REPLACEABLE = 'You are solving a planning problem.';
const PLAN = 'the whole plan, one (name object …) action a line';

function systemPrompt({ [INSTANCE]: { rules } }: PlanTask, settings: Settings): string {
  const { mode, reasoning } = settings;
  if (mode === 'official') return REPLACEABLE;
  if (mode === 'tools') return `${REPLACEABLE}\n${reasoning ? 'Think, and then call' : 'Call'} a tool for each action.`;
  const planFormat = reasoning ? `First think inside <reason></reason>. Then give ${PLAN}.` : `Reply with ${PLAN}.`;
  const format = mode === 'plan' ? planFormat : replyFormat(settings, '(name object …) action');
  return `${REPLACEABLE}\n${rules}\n${format}`;
}

function promptFor(task: PlanTask, settings: Settings): Message[] {
  // A model that rehearses the tools needs the rules too, and is not shown the system message.
  const rules = settings.mode === 'tools' ? `${task[INSTANCE].rules}\n` : '';
  return [
    { role: 'system', content: systemPrompt(task, settings) },
    { role: 'user', content: rules + task.prompt },
  ];
}

/** Facts that never change are in the problem already. */
function describeState(simulator: PddlSimulator, state: State): string {
  const factsOf = (name: string) => simulator.factsOf(name, state).map((fact) => simulator.show(name, fact));
  return `Now: ${simulator.changing.flatMap(factsOf).join(' ') || 'nothing'}`;
}

function verdictOn(simulator: PddlSimulator, state: State, actions: number): string {
  const after = `after ${counted(actions, 'action')}`;
  const unmet = simulator.unmet(state);
  return unmet.length === 0 ? `The goal was reached ${after}.` : `The goal still needs ${unmet.join(' ')} ${after}.`;
}

function startGame(task: PlanTask, settings: Settings): CommandGame {
  const { simulator } = task[INSTANCE];
  let state = simulator.start;
  let actions = 0;
  const refusals: string[] = [];
  return {
    system: systemPrompt(task, settings),
    opening: task.prompt,
    commands: () => simulator.applicable(state).map(({ action, objects }) => simulator.show(action.name, objects)),
    step(command) {
      const taken = carryOut(actionsIn(command, simulator), simulator, state);
      state = taken.state;
      actions += taken.moves.length;
      const refusal = taken.refusal ?? (taken.moves.length === 0 ? 'That is not an action.' : undefined);
      if (refusal === undefined) return describeState(simulator, state);
      refusals.push(refusal);
      return `${refusal}\n${describeState(simulator, state)}`;
    },
    isOver: () => simulator.isGoal(state),
    outcome() {
      const success = simulator.isGoal(state);
      const refused = refusals.length > 0 ? ` Refused replies: ${refusals.length}. The last: ${refusals.at(-1)}` : '';
      const feedback = verdictOn(simulator, state, actions) + refused;
      return { reward: Number(success), success, feedback, metrics: { actions, refused: refusals.length } };
    },
  };
}

/** A plan counts if each of its actions can be taken in turn, and the goal holds after the last. */
function gradePlan(simulator: PddlSimulator, reply: string): Outcome {
  const tagged = commandsIn(reply).map((command) => actionsIn(command, simulator));
  // Tags hold either an action each, or a whole plan that the reply may go on to repeat.
  const [first = []] = tagged;
  const actions = first.length > 1 ? first : tagged.flat();
  const { state, moves, refusal } = carryOut(actions, simulator);
  const success = refusal === undefined && simulator.isGoal(state);
  const verdict = actions.length > 0 ? verdictOn(simulator, state, moves.length) : 'Your reply had no actions in it.';
  const feedback = refusal === undefined ? verdict : `Action ${moves.length + 1}, ${refusal}`;
  const metrics = { actions: moves.length, refused: Number(refusal !== undefined) };
  return { reward: Number(success), success, feedback, metrics };
}

const outputSchema = {
  type: 'string',
  description: 'Why the action failed, if it did. Then "Now:" and the facts that hold',
};

/** A call as the command that it stands for. Anything else is no action, and the game refuses it. */
function commandOf({ name, arguments: input }: ToolCall, simulator: PddlSimulator): string {
  const { objects } = simulator;
  const action = actionNamed(name, simulator);
  const given = action && argumentsOf(action).map((key) => fieldsOf(input)[key]);
  return given?.every((word) => typeof word === 'string' && objects.has(word)) ? `(${[name, ...given].join(' ')})` : '';
}

/** There is one tool for each of the domain's actions. */
function toolsFor(task: PlanTask, settings: Settings): Tools {
  const [{ simulator }, game] = [task[INSTANCE], startGame(task, settings)];
  const entries = simulator.problem.domain.actions.map((action) => {
    const { name, parameters } = action;
    const required = argumentsOf(action);
    const properties = parameters.map(({ types }, place) => {
      const names = simulator.namesOf([...simulator.membersOf(types)]).sort();
      return [at(required, place), { type: 'string', enum: names }];
    });
    const inputSchema = { type: 'object', properties: Object.fromEntries(properties), required };
    const execute = (input: unknown): string => game.step(commandOf({ name, arguments: input }, simulator));
    return [name, { inputSchema, outputSchema, execute }];
  });
  return Object.fromEntries(entries);
}

/** The call for an action and its objects. It has no arguments if they do not fit the action. */
function callFor([name = '', ...objects]: readonly string[], simulator: PddlSimulator) {
  const action = actionNamed(name, simulator);
  const keys = action?.parameters.length === objects.length ? argumentsOf(action) : [];
  return { name, arguments: Object.fromEntries(keys.map((key, place) => [key, objects[place]])) };
}

/** A plan as calls, with the results that they give. */
function recordedCalls(plan: readonly GroundAction[], task: PlanTask, settings: Settings) {
  const [{ simulator }, game] = [task[INSTANCE], startGame(task, settings)];
  return plan.map(({ action, objects }) => {
    const call = callFor([action.name, ...simulator.namesOf(objects)], simulator);
    return { ...call, result: game.step(commandOf(call, simulator)) };
  });
}

/** Takes actions that a reply gives as text for the calls that they stand for, where it would otherwise end the episode. */
function readingText(model: Model, simulator: PddlSimulator): Model {
  let count = 0;
  // The ids differ from those of the model's own calls.
  const callOf = (words: string[]) => ({ id: callId(++count).replace('call', 'text'), ...callFor(words, simulator) });
  return {
    name: model.name,
    async generate(request) {
      const reply = await model.generate(request);
      const actions = reply.toolCalls ? [] : actionsIn(commandIn(reply.text), simulator);
      const isAction = actions.some(([name]) => actionNamed(name, simulator));
      return isAction ? { ...reply, toolCalls: actions.map(callOf) } : reply;
    },
  };
}

/** The grader plays the calls in a game of its own, so it needs neither the tools nor what they returned. */
async function playByTools(task: PlanTask, { model, tools, settings }: EpisodeContext<Settings>): Promise<Outcome> {
  const [{ simulator }, game] = [task[INSTANCE], startGame(task, settings)];
  let played = 0;
  function until(calls: readonly ToolCall[]): boolean {
    for (; played < calls.length && !game.isOver(); played++) game.step(commandOf(at(calls, played), simulator));
    return game.isOver();
  }
  // Every call is offered, because the applicable ones would tell of the real state while it is being imagined.
  const choices = settings.reasoning || settings.commands === 'hidden' ? undefined : everyCall(tools);
  const options = { tools, messages: promptFor(task, settings), choices, maxTurns: settings.maxSteps, until };
  if (!game.isOver()) await toolLoop({ ...options, model: readingText(model, simulator) });
  return game.outcome();
}

function planFor({ [INSTANCE]: { simulator, reference } }: PlanTask): ReturnType<typeof findPlan> {
  return (reference && winningMoves(reference.plan, simulator)) ?? findPlan(simulator);
}

function demonstrate(task: PlanTask, context: { settings: Settings; random: Random }): Conversation {
  const { settings } = context;
  const { simulator } = task[INSTANCE];
  const moves = planFor(task);
  if (typeof moves === 'string') {
    const states = MAX_STATES.toLocaleString('en-US');
    const why = moves === 'none' ? 'no plan reaches its goal' : `no plan was found in ${states} states`;
    throw new InputError(`${simulator.file} cannot be demonstrated: ${why}. Remove the problem.`);
  }
  const opening = promptFor(task, settings);
  if (settings.mode === 'tools') {
    const turns = turnsOf(recordedCalls(moves.slice(0, settings.maxSteps), task, settings)).slice(0, -1);
    return { messages: [...opening, ...turns], tools: toOpenAiTools(describeTools(toolsFor(task, settings))) };
  }
  const plan = moves.map(({ action, objects }) => simulator.show(action.name, objects));
  if (settings.mode === 'steps') {
    const tagged = (action: string, step: number) => taggedReply(`My plan is ${plan.slice(step).join(' ')}.`, action);
    return showTurns(startGame(task, settings), settings.reasoning ? plan.map(tagged) : plan, context);
  }
  const inEnglish = ({ action, objects }: GroundAction) => sentenceOf(action.name, simulator.namesOf(objects));
  const needs = simulator.unmet(simulator.start).join(' ');
  const reason = settings.reasoning ? [`<reason>The goal needs ${needs}.</reason>`] : [];
  const lines = settings.mode === 'official' ? [...moves.map(inEnglish), '[PLAN END]'] : [...reason, ...plan];
  return { messages: [...opening, { role: 'assistant', content: lines.join('\n') }] };
}

/**
 * Planning in any STRIPS or ADL domain, such as PlanBench's Blocksworld. A plan that reaches the goal scores 1.
 * @example
 * await train({ method: grpo(), environment: planbench, data: 'blocksworld', model });
 */
export const planbench = defineEnvironment({
  name: 'planbench',
  description: "Plan in a PDDL domain, such as PlanBench's Blocksworld",
  settings: schema,
  tasks: loadProblems,
  gradesTranscript: true,
  simulated: true,
  isFailure: (result) => !result.startsWith('Now:'),
  tools: (task, { settings }) => (settings.mode === 'tools' ? toolsFor(task, settings) : {}),
  recorded(task, { settings }) {
    const plan = planFor(task);
    return typeof plan === 'string' ? [] : recordedCalls(plan, task, settings);
  },
  async run(task, context) {
    const { model, settings } = context;
    if (settings.mode === 'steps') return playTurns(startGame(task, settings), context);
    if (settings.mode === 'tools') return playByTools(task, context);
    const { text } = await model.generate({ messages: promptFor(task, settings) });
    return gradePlan(task[INSTANCE].simulator, text);
  },
  demonstrate,
  contents({ [INSTANCE]: { simulator, rules, reference } }) {
    const { domain, objects, facts, goal } = simulator.problem;
    return [domain.types, domain.actions, objects, facts, goal, rules, reference];
  },
  replaceable: () => REPLACEABLE,
});
