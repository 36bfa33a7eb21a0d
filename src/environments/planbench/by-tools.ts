// A problem played through tools, one for each of the domain's actions.
import { at } from '../../core/arrays.js';
import { callId } from '../../core/call-text.js';
import type { EpisodeContext, Outcome, RecordedCall, Tools } from '../../core/environment.js';
import { fieldsOf } from '../../core/json.js';
import type { Message, Model, ToolCall } from '../../core/model.js';
import { everyCall } from '../../core/tools.js';
import type { Move, Simulator } from '../pddl/simulator.js';
import { type CommandGame, commandIn } from '../pddl/turns.js';
import { toolLoop } from '../tool-loop.js';
import { actionNamed, actionsIn, argumentsOf } from './plans.js';
import { startGame } from './play.js';
import type { Settings } from './task.js';

const outputSchema = {
  type: 'string',
  description: 'Why the action failed, if it did. Then "Now:" and the facts that hold',
};

const newGame = (simulator: Simulator): CommandGame => startGame(simulator, { system: '', opening: '' });

/** A call as the command that it stands for. Anything else is no action, and the game refuses it. */
function commandOf({ name, arguments: input }: ToolCall, simulator: Simulator): string {
  const { objects } = simulator;
  const action = actionNamed(name, simulator);
  const given = action && argumentsOf(action).map((key) => fieldsOf(input)[key]);
  return given?.every((word) => typeof word === 'string' && objects.has(word)) ? `(${[name, ...given].join(' ')})` : '';
}

export function toolsFor(simulator: Simulator): Tools {
  const game = newGame(simulator);
  const entries = simulator.problem.domain.actions.map((action) => {
    const { name, parameters } = action;
    const required = argumentsOf(action);
    const properties = parameters.map(({ types }, place) => {
      const names = [...simulator.membersOf(types)].map((object) => at(simulator.names, object)).sort();
      return [at(required, place), { type: 'string', enum: names }];
    });
    const inputSchema = { type: 'object', properties: Object.fromEntries(properties), required };
    const execute = (input: unknown): string => game.step(commandOf({ name, arguments: input }, simulator));
    return [name, { inputSchema, outputSchema, execute }];
  });
  return Object.fromEntries(entries);
}

/** These moves as calls, with the results that they give. */
export function callsFor(moves: readonly Move[], simulator: Simulator): RecordedCall[] {
  const game = newGame(simulator);
  return moves.map(({ action, objects }) => {
    const input = argumentsOf(action).map((key, place) => [key, at(simulator.names, at(objects, place))]);
    const call = { name: action.name, arguments: Object.fromEntries(input) };
    return { ...call, result: game.step(commandOf(call, simulator)) };
  });
}

/** Takes actions that a reply gives as text for the calls that they stand for, where it would otherwise end the episode. */
function readingText(model: Model, simulator: Simulator): Model {
  let count = 0;
  function callOf([name = '', ...objects]: string[]): ToolCall {
    const action = actionNamed(name, simulator);
    const keys = action?.parameters.length === objects.length ? argumentsOf(action) : [];
    const input = Object.fromEntries(keys.map((key, place) => [key, objects[place]]));
    // The ids differ from those of the model's own calls.
    return { id: callId(++count).replace('call', 'text'), name, arguments: input };
  }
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

/** The grader plays the calls on a board of its own, so it needs neither the tools nor what they returned. */
export async function playByTools(
  simulator: Simulator,
  messages: Message[],
  { model, tools, settings }: EpisodeContext<Settings>,
): Promise<Outcome> {
  const game = newGame(simulator);
  let played = 0;
  function until(calls: readonly ToolCall[]): boolean {
    for (; played < calls.length && !game.isOver(); played++) game.step(commandOf(at(calls, played), simulator));
    return game.isOver();
  }
  // Every call, and not only those allowed now, which would tell of the real board while it is being imagined.
  const choices = settings.reasoning || settings.commands === 'hidden' ? undefined : everyCall(tools);
  const options = { tools, messages, choices, maxTurns: settings.maxSteps, until };
  if (!game.isOver()) await toolLoop({ ...options, model: readingText(model, simulator) });
  return game.outcome();
}
