// Makes an environment of a domain: its held-out levels as tasks, and a coding task for methods other than COvolve.
import { isAbsolute } from 'node:path';
import { at, range } from '../core/arrays.js';
import type { Domain } from '../core/domain.js';
import type { DomainWorld, Task } from '../core/environment.js';
import { type Defer, InputError, messageOf } from '../core/errors.js';
import { createRandom } from '../core/random.js';
import { Arena, solutionLength } from '../evolution/arena.js';
import { checked, failureOf, policyGuide, sandboxSettings, toProgram } from '../evolution/program.js';
import { programIn } from '../evolution/replies.js';
import { bySplit, checkNeeds, fileUrlOf } from './define-simulator.js';

export interface LevelTask extends Task {
  /** Which of the domain's `unseen` kinds it is. */
  kind: string;
  level: unknown;
}

/** The number of levels of each kind. Evolution trains on none: `train` is for methods that teach a model to code. */
const LEVELS = { train: 6, validation: 6, test: 25 };
const DRAWS_A_LEVEL = 100;
const PROGRAM_TOKENS = 2048;
const LIMITS = sandboxSettings.parse({});

function unseenLevel(domain: Domain, kind: string, id: string): unknown {
  const random = createRandom(domain.name, id);
  try {
    for (let draw = 0; draw < DRAWS_A_LEVEL; draw++) {
      const level = checked(domain.level, domain.unseen[kind]?.(random), 'level');
      if (solutionLength(domain, level) !== undefined) return level;
    }
  } catch (error) {
    throw new InputError(`The "${kind}" levels of ${domain.name} cannot be made. ${messageOf(error)}`);
  }
  throw new InputError(`solve() won none of ${DRAWS_A_LEVEL} "${kind}" levels of ${domain.name}.`);
}

function tasksOf(domain: Domain, split: keyof typeof LEVELS): LevelTask[] {
  return Object.keys(domain.unseen).flatMap((kind) =>
    range(LEVELS[split]).map((index) => {
      const id = `${split}-${kind}-${index}`;
      return { id, kind, prompt: `Win a level of the kind "${kind}".`, level: unseenLevel(domain, kind, id) };
    }),
  );
}

function checkDomain(domain: Domain): void {
  const { name, guide, file } = domain ?? {};
  const texts = [name, guide?.rules, guide?.policy, guide?.level];
  checkNeeds('A domain', [
    [texts.every((text) => typeof text === 'string'), 'a `name`, and `guide: { rules, policy, level }`'],
    [typeof file === 'string' && (file.startsWith('file:') || isAbsolute(file)), '`file: import.meta.url`'],
    [domain?.first?.policy && domain.first.builder, '`first: { policy, builder }`, two programs as text'],
    [domain?.level?.['~standard'] && domain.action?.['~standard'], 'the schemas `level` and `action`'],
    [typeof domain?.start === 'function' && typeof domain.solve === 'function', 'the functions `start` and `solve`'],
    [Object.keys(domain?.unseen ?? {}).length > 0, 'at least one kind of `unseen` level'],
  ]);
}

/** Episodes that run at once share their threads, which end with the last of them. */
function arenaLender(domain: Domain): (defer: Defer) => Arena {
  let lent: { arena: Arena; users: number } | undefined;
  return (defer) => {
    lent ??= { arena: new Arena(domain, LIMITS), users: 0 };
    const held = lent;
    held.users++;
    defer(() => {
      if (--held.users > 0) return;
      lent = undefined;
      return held.arena.close();
    });
    return held.arena;
  };
}

/**
 * An environment for COvolve, which must be its file's default export. To any other method it is a coding task: the
 * model writes a policy, and earns 1 if that wins the task's level.
 * @example export default defineDomain({ name, file: import.meta.url, guide, first, level, action, start, solve, unseen });
 */
export function defineDomain<Level, Action>(given: Domain<Level, Action>): DomainWorld<LevelTask> {
  checkDomain(given);
  const domain = { ...given, file: fileUrlOf(given.file) } as Domain;
  const borrowArena = arenaLender(domain);
  return {
    name: domain.name,
    description: domain.description,
    domain,
    tasks: () => bySplit((split) => tasksOf(domain, split)),
    async run({ prompt, level }, { model, random, defer }) {
      const content = `${policyGuide(domain, LIMITS)}\n\n${prompt} Reply with the program in one code block.`;
      const { text } = await model.generate({ messages: [{ role: 'user', content }], maxTokens: PROGRAM_TOKENS });
      try {
        const program = toProgram(programIn(text, 'act'));
        const { won, ending } = at(await borrowArena(defer).play(program, [{ level, seed: random.int(2 ** 31) }]), 0);
        return { reward: Number(won), success: won, feedback: `The episode's end: ${ending}` };
      } catch (error) {
        return { reward: 0, success: false, feedback: failureOf(error).error };
      }
    },
  };
}
