// REvolve and the search for rules, with `--model openai:` as their writer. covolve.test.ts does the same for COvolve.
import { join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { learnt } from '../control/support.js';
import { cliJson } from '../support/cli.js';
import { startOpenAiServer } from '../support/openai-server.js';
import { temporaryTree } from '../support/temporary-tree.js';

const REWARD = 'function reward(now) { return { total: now.speed, components: {} }; }';
const RULE = `function rule(kit) {
  const { policy } = kit, step = kit.adam(policy.variables);
  return {
    schedule: { kind: 'rollout', size: 20, batch: 20, epochs: 1 },
    explore: () => kit.randomAction(1),
    learn({ observation }) {
      const loss = policy(observation).square().mean();
      return { loss, gradNorm: step(loss, 0.01) };
    },
  };
}`;

it.each([
  ['revolve driving', 'trainSteps=60 learnAfter=50 fitnessEpisodes=1', REWARD, 'rewards.json', 'individuals'],
  [
    'discovery cartpole',
    'ruleSteps=80 survivors=1 trainings=1 refinements=0 ban=false',
    RULE,
    'rules.json',
    'candidates',
  ],
])(
  'train %s has a hosted model write a program, and mend it',
  { tags: 'slow' },
  async (what, own, source, file, members) => {
    const server = await startOpenAiServer(
      (_, index) => `Here it is.\n\`\`\`js\n${index === 0 ? 'function (' : source}\n\`\`\``,
    );
    onTestFinished(() => server.close());
    const cwd = temporaryTree();
    const sets = `${own} children=1 islands=1 rematches=0 width=4 workers=1 testTasks=1 validateEvery=0`.replace(
      /\S+/g,
      '--set $&',
    );
    await cliJson(cwd, `train ${what} ${sets} --model openai:m --base-url ${server.baseUrl} --steps 1 --out run`);

    const archive = await learnt(join(cwd, 'run'), file);
    expect(archive[members].map((member) => member.source.trim())).toEqual([source]);
    expect(server.requests.map(({ body }) => body.model)).toEqual(['m', 'm']);
    expect(JSON.stringify(server.requests[1]?.body.messages)).toContain('function (');
  },
);
