// The two ways to play a problem in text: an action at a time, and as a whole plan.
import type { Outcome } from '../../core/environment.js';
import type { State } from '../pddl/relation.js';
import type { Simulator } from '../pddl/simulator.js';
import { type CommandGame, commandsIn } from '../pddl/turns.js';
import { actionsIn, carryOut } from './plans.js';

const NO_ACTION = 'That is not an action.';

/** Facts that never change are in the problem already. */
function describeState(simulator: Simulator, state: State): string {
  const facts = simulator.changing.flatMap((name) =>
    simulator.factsOf(name, state).map((fact) => simulator.show(name, fact)),
  );
  return `Now: ${facts.join(' ') || 'nothing'}`;
}

function verdictOn(simulator: Simulator, state: State, actions: number): string {
  const after = `after ${actions} ${actions === 1 ? 'action' : 'actions'}`;
  const unmet = simulator.unmet(state);
  return unmet.length === 0 ? `The goal was reached ${after}.` : `The goal still needs ${unmet.join(' ')} ${after}.`;
}

export function startGame(simulator: Simulator, words: Pick<CommandGame, 'system' | 'opening'>): CommandGame {
  let state = simulator.start;
  let actions = 0;
  const refusals: string[] = [];
  return {
    ...words,
    commands: () => simulator.movesIn(state).map(({ action, objects }) => simulator.show(action.name, objects)),
    step(command) {
      const attempt = carryOut(actionsIn(command, simulator), simulator, state);
      state = attempt.state;
      actions += attempt.moves.length;
      const refusal = attempt.refusal ?? (attempt.moves.length === 0 ? NO_ACTION : undefined);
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
export function gradePlan(simulator: Simulator, reply: string): Outcome {
  const tagged = commandsIn(reply).map((command) => actionsIn(command, simulator));
  // Tags hold either an action each, or a whole plan that the reply may go on to repeat.
  const [first = []] = tagged;
  const actions = first.length > 1 ? first : tagged.flat();
  const { state, moves, refusal } = carryOut(actions, simulator);
  const success = refusal === undefined && simulator.isGoal(state);
  const verdict = actions.length > 0 ? verdictOn(simulator, state, moves.length) : 'Your reply had no actions in it.';
  return {
    reward: Number(success),
    success,
    feedback: refusal === undefined ? verdict : `Action ${moves.length + 1}, ${refusal}`,
    metrics: { actions: moves.length, refused: Number(refusal !== undefined) },
  };
}
