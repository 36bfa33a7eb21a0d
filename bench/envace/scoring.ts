// Scores every arm in the same ways, whatever it was trained with.

import { openingOf, rightCalls, STEPS, TOOLS, type WorkshopTask } from '../../src/benchmarks/workshop.js';
import { at } from '../../src/core/arrays.js';
import { isScored } from '../../src/core/episode.js';
import { callText } from '../../src/core/tools.js';
import { turnsOf } from '../../src/environments/loops.js';
import { type Environment, type Episode, envace, type Method, type Step, workshop } from '../../src/index.js';
import type { Attempt } from '../../src/rollout/attempt.js';
import { wholeAttempts } from '../../src/rollout/rehearsal.js';
import { countTools } from '../../src/rollout/rollout.js';
import { type SharedStart, scoredAs, startWith, type Ways } from '../lib/methods.js';

export const WORLD = { mode: 'tools', heldOut: 'families', families: 64, rack: 3, notes: 1 } as const;

/** One call that the actor is made to give, after so many right ones. */
interface Probe {
  step: number;
  isRight: boolean;
}

/** The workshop, which can also be probed: a policy that improves makes its own calls easier to predict. */
export const probedWorkshop: Environment<
  WorkshopTask & { probe?: Probe },
  Parameters<typeof workshop.run>[1]['settings']
> = {
  ...workshop,
  async run(task, context) {
    if (!task.probe) return workshop.run(task, context);
    const { model, tools, random } = context;
    const before = rightCalls(task.procedure).slice(0, task.probe.step);
    const right = at(task.procedure.split(' '), task.probe.step);
    const spent = task.procedure.split(' ').slice(0, task.probe.step + 1);
    const tool = task.probe.isRight
      ? right
      : random.pick(TOOLS.slice(0, WORLD.rack).filter((tool) => !spent.includes(tool)));
    for (const call of before) await tools.use?.execute(call.arguments);
    const choices = [callText({ name: 'use', arguments: { tool } })];
    await model.generate({ messages: [...openingOf(task.prompt, 'tools'), ...turnsOf(before)], tools, choices });
    await tools.use?.execute({ tool });
    return { reward: 0 };
  },
};

/** A right call and a wrong one for each task, so that no fixed answer beats a half. The last step has no wrong one. */
function probesOf(attempts: readonly Attempt[]): Attempt[] {
  return attempts.flatMap((attempt, index) =>
    [true, false].map((isRight) => ({
      ...attempt,
      task: { ...attempt.task, probe: { step: index % (STEPS - 1), isRight } },
    })),
  );
}

const valued = (episodes: readonly Episode[] = [], value: (episode: Episode) => number): Episode[] =>
  episodes.filter(isScored).map((episode) => ({ ...episode, reward: value(episode) }));
const successOf = ({ success }: Episode): number => Number(success);
const realCallsOf = (episode: Episode): number => countTools([episode])?.realToolCalls ?? 0;

export function scoredEveryWay(method: Method, shared: SharedStart): Method {
  return scoredAs(method, shared, async (context) => {
    const looking = await startWith(envace(), { ...context, state: undefined });
    const watching = await startWith(envace({ mode: 'rehearsed' }), { ...context, state: undefined });
    const twice = wholeAttempts({ rehearsals: 2, rehearsalOrder: 'parallel', rehearsalTurns: STEPS, compact: true });
    return async (attempts: readonly Attempt[], tools: Pick<Step, 'rollout'>): Promise<Ways> => {
      const plain = await tools.rollout(attempts);
      const looked = (await looking.evaluate?.(attempts, tools)) as Ways;
      const probed = (await watching.evaluate?.(probesOf(attempts), tools)) as Ways;
      const rehearsed = await tools.rollout(attempts.map((attempt) => ({ ...attempt, middleware: [twice] })));
      return {
        'success with lookahead': valued(looked['real reward'], successOf),
        'success alone': valued(plain, successOf),
        'success after 2 rehearsals': valued(rehearsed, successOf),
        'accuracy on own calls': looked['rehearsal accuracy'] ?? [],
        'accuracy on probes': probed['rehearsal accuracy'] ?? [],
        'real calls alone': valued(plain, realCallsOf),
        'real calls after 2 rehearsals': valued(rehearsed, realCallsOf),
      };
    };
  });
}
