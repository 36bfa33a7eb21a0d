// The stages of one run: test, train with validations and checkpoints, choose the result, and test that.
import { mean } from '../core/arrays.js';
import type { Task } from '../core/environment.js';
import type { Episode } from '../core/episode.js';
import { messageOf, withCleanUp } from '../core/errors.js';
import { type Warn, warnOnce } from '../core/progress.js';
import { temporaryFolder } from '../platform/files.js';
import type { AnyRolloutContext } from '../rollout/attempt.js';
import { type Evaluation, runEvaluation } from './evaluation.js';
import type { Checkpoint, RunFolder } from './folder/folder.js';
import type { Budget, Chosen, Metrics, RunRecord, Spent, Validated } from './folder/format.js';
import { type Change, changeBetween, justScore, taskScoresOf } from './folder/scores.js';
import { candidatesAfter, chooseResult } from './folder/selection.js';
import { Health } from './health.js';
import type { Learner } from './method.js';
import type { Models } from './models.js';
import type { TrainOptions } from './options.js';
import type { RunSettings } from './settings.js';
import { type Start, startLearner } from './start.js';
import { takeStep, withPrefix } from './step.js';
import { fixedSample, type OpenEnvironment, TaskStream } from './tasks.js';

interface LoopParts extends Models, Pick<TrainOptions, 'onMetrics' | 'onProgress' | 'signal'> {
  folder: RunFolder;
  record: RunRecord;
  /** Where a resumed run starts. */
  checkpoint: Checkpoint | undefined;
  learner: Learner;
  /** With this, a second learner is started to score an earlier checkpoint. */
  start: Omit<Start, 'checkpoint' | 'folder' | 'training'>;
  opened: OpenEnvironment;
  settings: RunSettings;
  /** The names of the method's settings. */
  ownSettings: readonly string[];
  /** Milliseconds, from any start. */
  now(): number;
}

/** An evaluation with a progress bar of its own, of the run as it was at a step. */
interface Scoring {
  label: string;
  step: number;
}

const CHECKPOINT_MS = 5 * 60_000;
const SMOOTHED_STEPS = 5;

/** The share of the budget that is used, by whichever limit is nearest. */
export function shareSpent({ steps, minutes, tokens }: Budget, spent: Spent): number {
  const share = (used: number, limit: number | undefined): number => (limit === undefined ? 0 : used / limit);
  return Math.max(share(spent.steps, steps), share(spent.seconds / 60, minutes), share(spent.tokens, tokens));
}

/** Drives any method: scores it, steps it until the budget is spent, and scores it again, keeping the folder current. */
export class Loop {
  readonly #tasks: TaskStream;
  readonly #warn: Warn;
  readonly #health: Health;
  readonly #recent: Record<string, number>[] = [];
  #spent: Spent;
  #saved: { step: number; at: number };
  #validated: Validated | undefined;
  #candidates: Validated[];
  /** Once training is over, the earlier step whose weights the trainer may hold. */
  #restored: number | undefined;

  constructor(private readonly parts: LoopParts) {
    const state = parts.checkpoint?.state;
    this.#spent = state?.spent ?? { steps: 0, seconds: 0, tokens: 0 };
    this.#tasks = new TaskStream(parts.opened.splits.train, parts.record.seed, state?.taskPosition);
    this.#saved = { step: state?.spent.steps ?? -1, at: parts.now() };
    this.#validated = state?.validated;
    this.#candidates = (this.#selects && state?.candidates) || [];
    this.#warn = warnOnce(parts.onProgress);
    this.#health = new Health(this.#warn, parts.ownSettings);
  }

  /** Whether an earlier checkpoint could be the result. A method that saves nothing cannot be put back to one. */
  get #selects(): boolean {
    const { settings, policy, learner } = this.parts;
    return settings.validateEvery > 0 && Boolean(policy?.trainer ?? learner.save);
  }

  async run(): Promise<Change & Pick<RunRecord, 'parts'> & { checkpoint: Chosen }> {
    const { folder, record, checkpoint, policy } = this.parts;
    if (checkpoint) await policy?.trainer?.restore(checkpoint.folder);
    await folder.rewind(checkpoint?.state);
    for await (const line of folder.readMetrics()) this.#health.recall(line);
    if (!checkpoint || !record.before) {
      record.before = justScore(await this.#test('before', this.#spent.steps));
      await folder.writeRecord(record);
      await this.#validate();
    }
    // The start is a candidate even with no validation tasks, and so is the step from which a run that has none resumes.
    if (this.#selects && this.#candidates.length === 0) {
      this.#candidates = [{ step: this.#spent.steps, tasks: (await this.#validation())?.tasks ?? [] }];
    }
    await this.#save();
    await this.#train();
    const chosen = await this.#choose();
    await this.#test('after', chosen.step);
    await this.#trim();
    const change = changeBetween(await folder.readScores('before'), await folder.readScores('after'));
    return { ...change, checkpoint: chosen };
  }

  async #train(): Promise<void> {
    const { record, settings, signal, now } = this.parts;
    this.#showProgress();
    while (shareSpent(record.budget, this.#spent) < 1 && !signal?.aborted) {
      await this.#step();
      await this.#validate();
      const due = this.#spent.steps % settings.checkpointEvery === 0 || now() - this.#saved.at > CHECKPOINT_MS;
      if (due || this.#candidates.at(-1)?.step === this.#spent.steps) await this.#save();
      await this.#trim();
      this.#showProgress();
    }
    this.#health.finish();
    await this.#save();
    signal?.throwIfAborted();
  }

  /** A step is never cut short by the signal, since weights and method could then disagree about where they are. */
  async #step(): Promise<void> {
    const { record, now } = this.parts;
    const index = this.#spent.steps + 1;
    const started = now();
    const spentWith = (tokens: number): Spent => ({
      steps: index,
      seconds: this.#spent.seconds + (now() - started) / 1000,
      tokens: this.#spent.tokens + tokens,
    });
    const isSpent = (tokens: number): boolean => shareSpent(record.budget, spentWith(tokens)) >= 1;
    const context = this.#rolloutContext(index);
    const result = await takeStep({ ...this.parts, index, context, tasks: this.#tasks, isSpent });
    this.#spent = spentWith(result.tokens);
    this.#recent.splice(0, this.#recent.push(result.values) - SMOOTHED_STEPS);
    await this.#keep('train', result.episodes);
    await this.#log('train', { ...result.values, ...(result.silent && { silent: 1 }) });
    this.#health.observe(result);
  }

  async #test(when: 'before' | 'after', step: number): Promise<Evaluation> {
    const { folder, opened, settings } = this.parts;
    const tasks = fixedSample(opened.splits.test, settings.testTasks);
    const evaluation = await this.#evaluate('test', tasks, { label: `Test ${when}`, step });
    await this.#record('test', evaluation);
    await folder.writeScores(when, taskScoresOf(evaluation));
    return evaluation;
  }

  /** Undefined where there are no validation tasks. It shows in the training bar, and has none of its own. */
  async #validation(): Promise<Evaluation | undefined> {
    const tasks = fixedSample(this.parts.opened.splits.validation, this.parts.settings.validationTasks);
    return tasks.length > 0 ? this.#evaluate('validation', tasks) : undefined;
  }

  async #validate(): Promise<void> {
    const [step, { validateEvery, validationTasks }] = [this.#spent.steps, this.parts.settings];
    const evaluation = validateEvery > 0 && step % validateEvery === 0 && (await this.#validation());
    if (!evaluation) return;
    await this.#record('validation', evaluation);
    this.#validated = { step, tasks: evaluation.tasks };
    const isSmall = this.parts.opened.splits.validation.length < validationTasks;
    if (this.#selects) this.#candidates = candidatesAfter(this.#candidates, this.#validated, isSmall);
  }

  /** Nothing that is found here reaches a checkpoint, so a run that is extended goes on as an unbroken one would. */
  async #choose(): Promise<Chosen> {
    const [step, { opened, settings }] = [this.#spent.steps, this.parts];
    const closing = this.#selects && this.#validated?.step !== step ? await this.#validation() : undefined;
    if (closing) await this.#record('validation', closing);
    return chooseResult({
      candidates: this.#candidates,
      last: { step, tasks: (closing ?? this.#validated)?.tasks ?? [] },
      splits: opened.splits,
      validationTasks: settings.validationTasks,
      scoreAt: async (at, tasks) =>
        (await this.#evaluate('validation', tasks, { label: `Checking step ${at}`, step: at })).tasks,
    });
  }

  /** Without `scoring` it comes between a step and its checkpoint, where the signal must not stop it. */
  async #evaluate(split: 'validation' | 'test', tasks: readonly Task[], scoring?: Scoring): Promise<Evaluation> {
    const { folder, opened, policy, settings, learner, start, onProgress, signal } = this.parts;
    const { label = '', step = this.#spent.steps } = scoring ?? {};
    const earlier = step === this.#spent.steps ? undefined : step;
    if (earlier !== this.#restored) await policy?.trainer?.restore((await folder.checkpointAt(step)).folder);
    this.#restored = earlier;
    await policy?.trainer?.settle?.();
    await policy?.trainer?.clearCache();
    const cached = step === 0 && !opened.environment.confidential ? policy?.cached : undefined;
    const context = { ...this.#rolloutContext(split), model: cached ?? policy?.model, signal: scoring && signal };
    const plan = {
      context,
      tasks,
      trained: opened.splits.train,
      policy,
      settings,
      label,
      learner,
      onProgress: scoring && onProgress,
    };
    if (earlier === undefined || !learner.save || !learner.evaluate) return runEvaluation(plan);
    return withCleanUp(async (defer) => {
      const copy = {
        checkpoint: await folder.checkpointAt(step),
        folder: await temporaryFolder(defer),
        training: false,
      };
      return runEvaluation({ ...plan, learner: await startLearner({ ...start, ...copy }, defer) });
    });
  }

  async #keep(kind: Metrics['kind'], episodes: readonly Episode[]): Promise<void> {
    const { folder, opened } = this.parts;
    if (!opened.environment.confidential) await folder.writeEpisodes(kind, this.#spent.steps, episodes);
  }

  async #record(split: 'validation' | 'test', evaluation: Evaluation): Promise<void> {
    const { mean: reward, low, high, n, unscored, usage } = evaluation;
    await this.#keep(split, evaluation.episodes);
    const parts = Object.entries(evaluation.parts).map(([name, part]) => [`reward.${name}`, part.mean]);
    const tokens = { inputTokens: usage.input, outputTokens: usage.output };
    const details = { ...Object.fromEntries(parts), ...withPrefix('environment', evaluation.metrics) };
    const imagined = evaluation.imagined && { imagined: 1 };
    await this.#log(split, { reward, low, high, n, unscored, ...imagined, ...tokens, ...evaluation.tools, ...details });
  }

  async #save(): Promise<void> {
    const { folder, record, learner, policy, settings, now } = this.parts;
    if (this.#saved.step !== this.#spent.steps) {
      const choice = { validated: this.#validated, candidates: this.#candidates };
      const state = { spent: this.#spent, taskPosition: this.#tasks.position, ...choice };
      await folder.saveCheckpoint(state, settings.keepCheckpoints, policy?.trainer?.save, learner.save?.bind(learner));
      this.#saved = { step: this.#spent.steps, at: now() };
    }
    record.spent = this.#spent;
    await folder.writeRecord(record);
  }

  async #trim(): Promise<void> {
    const most = this.parts.settings.folderMegabytes;
    if (most === undefined || (await this.parts.folder.trim(most * 1e6))) return;
    this.#warn(`What the run needs to resume and to report takes more than folderMegabytes=${most}, and is kept.`);
  }

  async #log(kind: Metrics['kind'], values: Record<string, number>): Promise<void> {
    const { steps: step, seconds, tokens } = this.#spent;
    const finite = Object.entries(values).filter(([, value]) => Number.isFinite(value));
    const metrics = { kind, step, seconds, tokens, values: Object.fromEntries(finite) };
    await this.parts.folder.appendMetrics(metrics);
    this.#health.read(metrics);
    try {
      await this.parts.onMetrics?.(metrics);
    } catch (error) {
      this.#warn(`onMetrics failed, and the run goes on: ${messageOf(error)}`);
    }
  }

  #rolloutContext(phase: number | string): AnyRolloutContext {
    const { opened, policy, settings, record } = this.parts;
    return { ...opened, model: policy?.model, limits: settings, seed: [record.seed, phase], onWarning: this.#warn };
  }

  #showProgress(): void {
    const recent = (name: string): number[] => this.#recent.flatMap((values) => values[name] ?? []);
    const [rewards, logprobs] = [recent('reward'), recent('logprob')];
    const parts = [`step ${this.#spent.steps}`];
    const name = recent('imagined').length > 0 ? 'imagined reward' : 'reward';
    if (rewards.length > 0) parts.push(`${name} ${mean(rewards).toFixed(3)}`);
    else if (logprobs.length > 0) parts.push(`loss ${(-mean(logprobs)).toFixed(3)}`);
    // What a method's guidance achieves, as in a retry, shows its progress long before the plain reward does.
    const guided = Object.keys(this.#recent.at(-1) ?? {}).findLast((name) => name.startsWith('reward.'));
    if (guided) parts.push(`${guided.slice('reward.'.length)} ${mean(recent(guided)).toFixed(3)}`);
    if (this.#validated) parts.push(`validation ${mean(this.#validated.tasks.map(({ value }) => value)).toFixed(3)}`);
    const done = Math.min(shareSpent(this.parts.record.budget, this.#spent), 1);
    this.parts.onProgress?.({ kind: 'work', label: 'Training', done, total: 1, detail: parts.join('  ') });
  }
}
