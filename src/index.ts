// The package's main entry: training, evaluation, and the built-in methods and worlds.
export { alfworld } from './benchmarks/alfworld/index.js';
export { bfcl } from './benchmarks/bfcl/index.js';
export { frozenLake } from './benchmarks/games/frozen-lake.js';
export { sokoban } from './benchmarks/games/sokoban.js';
export { hotpotqa } from './benchmarks/hotpotqa/index.js';
export { mind2web } from './benchmarks/mind2web/index.js';
export { planbench } from './benchmarks/planbench/index.js';
export { sql } from './benchmarks/sql/index.js';
export { workshop } from './benchmarks/workshop.js';
export type { LearningRule, RuleKit } from './control/autodiff/kit.js';
export type { Tensor } from './control/autodiff/tensor.js';
export type { Domain, Shape, Simulation } from './core/domain.js';
export type { Environment, EpisodeContext, Outcome, Picture, Splits, Task, Tool, World } from './core/environment.js';
export { defineEnvironment, Refusal } from './core/environment.js';
export type { Episode } from './core/episode.js';
export { InputError, RunError } from './core/errors.js';
export type { Conversation, GenerateRequest, Message, Model, Reply, ToolCall } from './core/model.js';
export type { Progress } from './core/progress.js';
export type { Random } from './core/random.js';
export type { AsyncTrial, Simulator, Trial } from './core/simulator.js';
export type { Score } from './core/statistics.js';
export { dataset } from './environments/dataset/index.js';
export { dialogues } from './environments/dialogues/index.js';
export { type ChecklistItem, checklistJudge } from './environments/judge.js';
export { stepByStep, toolLoop } from './environments/loops.js';
export { openenv } from './environments/openenv/index.js';
export { type Improvement, type ImproveOptions, improve } from './loop/improve.js';
export { type AddInstructionsOptions, addInstructions } from './loop/instructions/add.js';
export {
  covolve,
  covolveBestOfN,
  covolveNewest,
  covolveNoCurriculum,
  covolveUniform,
} from './methods/covolve/index.js';
export { a2c, ppo } from './methods/deep-rl/actor-critic.js';
export { dqn } from './methods/deep-rl/dqn.js';
export { loadController } from './methods/deep-rl/learner.js';
export { sac } from './methods/deep-rl/sac.js';
export { rule } from './methods/discovery/given-rule.js';
export { discovery, discoveryBestOfN } from './methods/discovery/index.js';
export { envace } from './methods/envace/index.js';
export { erl } from './methods/erl.js';
export { evolvingRl } from './methods/evolving-rl/index.js';
export { grpo } from './methods/grpo.js';
export { cloning, dqfd, hgDagger, iddqn } from './methods/iddqn/index.js';
export { instructions } from './methods/instructions.js';
export { memrl, memrlPaper, noMemory, similarityOnly } from './methods/memrl.js';
export { revolve, revolveBestOfN, revolveFixedReward, revolveGreedy } from './methods/revolve/index.js';
export { sft } from './methods/sft.js';
export { type GgufOptions, writeGguf } from './models/gguf/index.js';
export { toModel } from './models/open.js';
export { type Arm, compare } from './runs/compare.js';
export { type EvaluateOptions, evaluate } from './runs/evaluate.js';
export type { Evaluation } from './runs/evaluation.js';
export type { Artifact, Curve } from './runs/folder/artifacts.js';
export type { Metrics } from './runs/folder/format.js';
export { defineMethod, type Method, type Replies, type Step, type TrainingRow } from './runs/method.js';
export type { TrainOptions } from './runs/options.js';
export { type TrainResult, train } from './runs/train.js';
export { groupAdvantages } from './training/advantages.js';
export type { TokenScore } from './training/scoring.js';
export { acrobot, cartpole, classicControl, mountainCar, pendulum } from './worlds/classic-control.js';
export { defineDomain } from './worlds/define-domain.js';
export { defineSimulator, defineSuite } from './worlds/define-simulator.js';
export { default as driving } from './worlds/driving/index.js';
export { gymnasium } from './worlds/gymnasium/index.js';
export { default as maze } from './worlds/maze/index.js';
export { default as navigation } from './worlds/navigation/index.js';
