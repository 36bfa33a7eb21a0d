// ALFWorld's text games (Shridhar et al., 2021), played from the official files. The prompts are our own.
import { at } from '../../core/arrays.js';
import { defineEnvironment, type Outcome } from '../../core/environment.js';
import { InputError } from '../../core/errors.js';
import { counted } from '../../core/text.js';
import { quote } from '../../data/table.js';
import { type CommandGame, playTurns, replyFormat, showTurns, taggedReply } from '../command-game.js';
import { atomsIn } from '../pddl/formulas.js';
import { GameEngine, REFUSAL, rewordCommand } from './game.js';
import { type AlfworldTask, GAME, loadGames, type Settings, schema } from './load.js';

const REPLACEABLE = 'You are doing a household task in a text game.';

function systemPrompt({ edition }: AlfworldTask, settings: Settings): string {
  const forms =
    `Commands: go to R, open R, close R, take O from R, ${rewordCommand('move O to R', edition)}, clean O with R, ` +
    'heat O with R, cool O with R, use O, examine R, look, inventory. Name things with their numbers, as in shelf 1.';
  return [REPLACEABLE, ...(settings.commands === 'hidden' ? [forms] : []), replyFormat(settings, 'command')].join('\n');
}

/** "a shelf 3, a shelf 2, a shelf 1" becomes "shelf 1-3". */
function joinRuns(list: string): string {
  return list.replace(/\b([a-z]+) (\d+)(?:, \1 \d+)*, \1 1\b/g, (run, kind: string, count: string) =>
    run.split(',').length === Number(count) ? `${kind} 1-${count}` : run,
  );
}

/** The same facts in fewer words, for models that pay dearly for each token. */
export function compact(observation: string): string {
  const plain = observation
    .replace(/^-= .* =-\s*/, '')
    .replace(/^You arrive at [a-z]+ \d+\. /, '')
    .replace(/^You open the [a-z]+ \d+\. /, '')
    .replace(/\b(?:and )?a (?=[a-z]+ \d)/g, '')
    .replaceAll('\n\n', '\n');
  return plain.replace(
    /^You are in the middle of a room\. Looking quickly around you, you see (.*)/,
    (_, list) => `You see ${joinRuns(list)}`,
  );
}

const TREATMENTS = new Map([
  ['isclean', 'cleaned'],
  ['ishot', 'heated'],
  ['iscool', 'cooled'],
]);

type Played = { command: string; observation: string };

/** The first thing that the goal needs and the player has not done. It never says where anything is. */
function shortfall({ simulator, state }: GameEngine, played: readonly Played[]): string {
  const goal = atomsIn(simulator.problem.goal);
  const about = (predicate: string) => goal.filter((atom) => atom.predicate === predicate);
  // In a goal with a lamp, the thing to hold comes last.
  const type = about('objecttype').at(-1)?.terms[1];
  if (!type) return '';
  const word = (name = ''): string => name.replace(/type$/, '');
  const thing = word(type);
  const done = played.filter(({ observation }) => observation !== REFUSAL);
  if (!done.some(({ observation }) => observation.includes(` ${thing} `))) return `You never found any ${thing}.`;
  const took = done.some(({ command }) => command.startsWith(`take ${thing} `));
  if (!took) return `You saw the ${thing} but never took it.`;

  const things = simulator.factsOf('objecttype', state).filter((fact) => fact[1] === simulator.objects.get(type));
  const someThing = (predicate: string, place: number): boolean =>
    simulator.factsOf(predicate, state).some((fact) => things.some(([object]) => object === fact[place]));
  for (const [predicate, verb] of TREATMENTS) {
    if (about(predicate).length > 0 && !someThing(predicate, 0)) return `The ${thing} was not ${verb}.`;
  }
  if (about('istoggled').length > 0) {
    const lamp = word(at(about('objecttype'), 0).terms[1]);
    if (simulator.factsOf('istoggled', state).length === 0) return `You never used a ${lamp}.`;
    return `You must hold the ${thing} beside the lit ${lamp}.`;
  }
  const target = word(about('receptacletype')[0]?.terms[1]);
  return about('=').length > 0
    ? `You must put two of the ${thing} in one ${target}.`
    : `The ${thing} is not in the ${target}.`;
}

function outcomeOf(engine: GameEngine, played: readonly Played[]): Outcome {
  const success = engine.isWon();
  const refused = played.filter(({ observation }) => observation === REFUSAL);
  const repeats = played.length - new Set(played.map((step) => JSON.stringify(step))).size;
  const steps = counted(played.length, 'step');
  const feedback = [
    success ? `You did it in ${steps}.` : `Not done after ${steps}. ${shortfall(engine, played)}`.trim(),
    refused.length > 0 && `Refused commands: ${refused.length}, the last ${quote(refused.at(-1)?.command ?? '')}.`,
    repeats > 0 && `Repeated steps: ${repeats}.`,
  ];
  const metrics = { steps: played.length, refused: refused.length };
  return { reward: Number(success), success, feedback: feedback.filter(Boolean).join(' '), metrics };
}

function startGame(task: AlfworldTask, settings: Settings): CommandGame {
  const engine = new GameEngine(task[GAME]);
  const played: Played[] = [];
  const worded = settings.compact ? compact : (observation: string) => observation;
  return {
    system: systemPrompt(task, settings),
    opening: worded(engine.intro),
    commands: () => engine.commands(),
    step(command) {
      const observation = engine.step(command);
      played.push({ command, observation });
      return worded(observation);
    },
    isOver: () => engine.isWon(),
    outcome: () => outcomeOf(engine, played),
  };
}

/** A playthrough comes first: it searches the room as a player must, where the planner knows where everything is. */
function winningCommands({ [GAME]: game }: AlfworldTask): string[] {
  for (const recorded of [game.playthrough ?? [], game.walkthrough]) {
    const engine = new GameEngine(game);
    const commands: string[] = [];
    for (const command of recorded.map((command) => engine.translate(command))) {
      if (engine.step(command) !== REFUSAL) commands.push(command);
      if (engine.isWon()) return commands;
    }
  }
  throw new InputError(
    `${game.file} cannot be demonstrated: it has no "walkthrough" that wins, and no gt_traj.json beside it that ` +
      'does. Use games that have one, or remove this game.',
  );
}

/**
 * ALFWorld's household text games. A win scores 1.
 * @example
 * await train({ method: sft(), environment: alfworld, data: 'json_2.1.1', model });
 */
export const alfworld = defineEnvironment({
  name: 'alfworld',
  description: "Do household tasks in ALFWorld's text games",
  settings: schema,
  tasks: loadGames,
  run: (task, context) => playTurns(startGame(task, context.settings), context),
  demonstrate(task, context) {
    const reply = (command: string): string =>
      context.settings.reasoning ? taggedReply(`My task is to ${task.prompt}`, command) : command;
    return showTurns(startGame(task, context.settings), winningCommands(task).map(reply), context);
  },
  contents({ [GAME]: { domain, grammar, problem, walkthrough, playthrough } }) {
    const { types, constants, actions } = domain;
    return [
      types,
      constants,
      actions,
      grammar.actions,
      ...[...grammar.rules].flat(),
      problem,
      walkthrough,
      playthrough,
    ];
  },
  replaceable: () => REPLACEABLE,
});
