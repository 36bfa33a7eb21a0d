// The built-in methods, by the names that the command line knows them by.
import type { MethodFactory } from '../runs/method.js';
import { covolve, covolveBestOfN, covolveNewest, covolveNoCurriculum, covolveUniform } from './covolve/index.js';
import { a2c, ppo } from './deep-rl/actor-critic.js';
import { dqn } from './deep-rl/dqn.js';
import { sac } from './deep-rl/sac.js';
import { rule } from './discovery/given-rule.js';
import { discovery, discoveryBestOfN } from './discovery/index.js';
import { envace } from './envace/index.js';
import { erl } from './erl.js';
import { evolvingRl } from './evolving-rl/index.js';
import { grpo } from './grpo.js';
import { cloning, dqfd, hgDagger, iddqn } from './iddqn/index.js';
import { instructions } from './instructions.js';
import { memrl, memrlPaper, noMemory, similarityOnly } from './memrl.js';
import { revolve, revolveBestOfN, revolveFixedReward, revolveGreedy } from './revolve/index.js';
import { sft } from './sft.js';

const builtIn: MethodFactory<never>[] = [
  grpo,
  sft,
  erl,
  evolvingRl,
  envace,
  instructions,
  memrl,
  memrlPaper,
  similarityOnly,
  noMemory,
  covolve,
  covolveNewest,
  covolveUniform,
  covolveNoCurriculum,
  covolveBestOfN,
  dqn,
  ppo,
  a2c,
  sac,
  iddqn,
  cloning,
  hgDagger,
  dqfd,
  revolve,
  revolveGreedy,
  revolveBestOfN,
  revolveFixedReward,
  discovery,
  discoveryBestOfN,
  rule,
];

export const methods = new Map(builtIn.map((method) => [method.definition.name, method]));
