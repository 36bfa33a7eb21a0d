// The arms. Each learns from one seed's training tasks within the same limits, and is scored on that seed's test tasks.
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { at } from '../../src/core/arrays.js';
import { isScored } from '../../src/core/episode.js';
import { RunError } from '../../src/core/errors.js';
import { instructionsOf, type Rule, withInstructions } from '../../src/core/instructions.js';
import { addToPrompt, type Embedder, type Message, type Model } from '../../src/core/model.js';
import { dataset, messagesFor } from '../../src/environments/dataset/index.js';
import type { DatasetSettings, DatasetTask } from '../../src/environments/dataset/task.js';
import { instructions, train } from '../../src/index.js';
import { openMemory } from '../../src/memory/index.js';
import { parseInstructions, tokensOf } from '../../src/memory/instructions/files.js';
import { Writer } from '../../src/memory/instructions/writer.js';
import { estimateTokens } from '../../src/memory/render.js';
import { makeFolder } from '../../src/platform/files.js';
import { commonestError, rolloutOn } from '../../src/rollout/rollout.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import type { TaskScore } from '../../src/runs/folder/scores.js';
import { runGepa } from './gepa.js';

/** What every arm may use. A step of ours makes at most 2 × 28 + 14 × 3 calls, after the first 28. */
const LIMITS = { calls: 325, instructionTokens: 600, replyTokens: 64 };
const OURS = { steps: 3, tasksPerStep: 28, edits: 3, transferTasks: 3 };
/** Its reflection reads as many tasks as our writer does. */
const GEPA = { validation: 30, minibatch: 6, replyTokens: 300 };

export interface Job extends Record<'train' | 'test', readonly DatasetTask[]> {
  settings: DatasetSettings;
  seed: number;
  model: Model;
  writer: Model;
  writerTokens: number;
  embedder: Embedder;
  folder: string;
}

export interface Cell {
  test: TaskScore[];
  /** The task model's, in learning. */
  calls: number;
  writerTokens: number;
  /** By estimate, beyond the starting prompt's. For a memory, it is the mean of its notes. */
  addedTokens: number;
  rules?: Rule[];
  prompt?: string;
  /** The training tasks that it attempted. */
  seen?: string[];
}

/** How an arm changes a task's request. */
type Shown = (messages: readonly Message[], task: DatasetTask) => { messages: Message[]; prior?: readonly number[] };

/** An episode that could not be scored is the benchmark's fault, and stops it. */
async function attempt({ model, settings, seed }: Job, tasks: readonly DatasetTask[], shown: Shown) {
  const limits = { episodeSeconds: 86_400, maxCalls: 1, maxTokens: LIMITS.replyTokens };
  const rollout = rolloutOn({ environment: dataset, settings, model, limits, seed: [seed] }, tasks.length);
  const episodes = await rollout(
    tasks.map((task) => ({
      ...{ task, sampling: { temperature: 0 } },
      middleware: [() => ({ reply: (request, next) => next({ ...request, ...shown(request.messages, task) }) })],
    })),
  );
  if (!episodes.every(isScored)) throw new RunError(`A task could not be scored. ${commonestError(episodes)}`);
  return episodes;
}

const tested = async (job: Job, shown: Shown): Promise<TaskScore[]> =>
  (await attempt(job, job.test, shown)).map(({ task, reward }) => ({ task, value: reward }));

const withRules =
  (rules: readonly Rule[]): Shown =>
  (messages) => ({ messages: withInstructions(messages, instructionsOf(rules)) });

export async function start(job: Job): Promise<Cell> {
  return { test: await tested(job, withRules([])), calls: 0, writerTokens: 0, addedTokens: 0 };
}

/** As many as fit, in the form that ours take. Each costs the one call that brings its correction. */
export async function randomExamples(job: Job): Promise<Cell> {
  const all = job.train
    .slice(0, LIMITS.calls)
    .map(({ prompt, answer }) => ({ text: prompt, reply: answer, effects: [] }));
  const rules = all.filter((_, index) => tokensOf(all.slice(0, index + 1)) <= LIMITS.instructionTokens);
  const test = await tested(job, withRules(rules));
  return { test, calls: rules.length, writerTokens: 0, addedTokens: tokensOf(rules), rules };
}

export async function gepa(job: Job): Promise<Cell> {
  const byId = new Map(job.train.map((task) => [task.id, task]));
  const [ids, first] = [[...byId.keys()], at(messagesFor(at(job.train, 0), job.settings), 0).content];
  const writer = new Writer((request) => job.writer.generate(request), job.writerTokens);
  const withPrompt =
    (content: string): Shown =>
    (messages) => ({ messages: messages.with(0, { role: 'system', content }) });
  let calls = 0;
  const { prompt } = await runGepa(
    {
      ...{ prompt: first, validation: ids.slice(0, GEPA.validation), train: ids.slice(GEPA.validation) },
      ...{ minibatch: GEPA.minibatch, calls: LIMITS.calls, seed: job.seed },
    },
    {
      ...{ writer, replyTokens: GEPA.replyTokens },
      async attempt(batch, content) {
        calls += batch.length;
        const tasks = batch.map((id) => byId.get(id) as DatasetTask);
        return (await attempt(job, tasks, withPrompt(content))).map(({ calls, reward, feedback = '' }, index) => ({
          ...{ task: at(tasks, index).prompt, reply: calls[0]?.text ?? '', feedback, reward },
        }));
      },
    },
  );
  const addedTokens = estimateTokens(prompt) - estimateTokens(first);
  return { test: await tested(job, withPrompt(prompt)), calls, writerTokens: writer.spent, addedTokens, prompt };
}

export async function ours(job: Job): Promise<Cell> {
  const [{ steps, ...sizes }, { model, writer, writerTokens, seed, settings, folder }] = [OURS, job];
  await rm(folder, { recursive: true, force: true });
  let spent = 0;
  await train({
    ...{ model, writer, seed, settings, steps, out: folder },
    method: instructions({ ...sizes, writerTokens, instructionTokens: LIMITS.instructionTokens }),
    // Every arm is tested alike, below, so the run's own test is of one training task.
    environment: { ...dataset, tasks: { train: job.train, test: job.train.slice(0, 1) } },
    runSettings: { validateEvery: 0, concurrency: 128, maxTokens: LIMITS.replyTokens, episodeSeconds: 86_400 },
    onMetrics: ({ values }) => (spent = values.writerTokens ?? spent),
  });
  const [run, attempted] = [new RunFolder(folder), [] as string[]];
  for await (const { task } of run.readEpisodes('train')) attempted.push(task);
  const { path } = await run.required('instructions');
  const rules = parseInstructions(await readFile(path, 'utf8'), path);
  return {
    ...{ test: await tested(job, withRules(rules)), calls: attempted.length, writerTokens: spent },
    ...{ addedTokens: tokensOf(rules), rules, seen: [...new Set(attempted)] },
  };
}

/**
 * The memory with its defaults, but for one note a task, as in `memrl`. A call's verdict or correction always tells the
 * right answer, so it is given that for one task a call. Beside ours, it has only the tasks that ours attempted.
 */
export async function memory(job: Job, beside?: Cell): Promise<Cell> {
  const known = beside ? job.train.filter(({ id }) => beside.seen?.includes(id)) : job.train.slice(0, LIMITS.calls);
  await rm(job.folder, { recursive: true, force: true });
  await makeFolder(job.folder);
  const settings = { show: 1, controlShare: 0 };
  const store = await openMemory({
    url: join(job.folder, 'memory.db'),
    embedder: job.embedder,
    settings,
    deadlineMs: Infinity,
  });
  try {
    await job.embedder.embed([...known, ...job.test].map(({ prompt }) => prompt));
    for (const { id, prompt, answer, choices } of known) {
      await store.recall(prompt, { id, choices });
      await store.record(id, { transcript: answer });
      await store.reward(id, 1);
      await store.flush();
    }
    const notes = new Map<DatasetTask, { text: string; prior?: number[] }>();
    for (const task of job.test) notes.set(task, await store.search(task.prompt, { choices: task.choices }));
    const test = await tested(job, (messages, task) => {
      const { text, prior } = notes.get(task) ?? {};
      const noted = text ? addToPrompt(messages, text, 'last', 'before') : messages;
      return { ...withRules(beside?.rules ?? [])(noted, task), prior };
    });
    const noteTokens = estimateTokens([...notes.values()].map(({ text }) => text).join('')) / notes.size;
    const { calls = known.length, writerTokens = 0, addedTokens = 0 } = beside ?? {};
    return { test, calls, writerTokens, addedTokens: addedTokens + noteTokens };
  } finally {
    await store.close();
  }
}
