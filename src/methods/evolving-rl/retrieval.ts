import { at } from '../../core/arrays.js';
import type { Embedder } from '../../core/embedder.js';
import type { Task } from '../../core/environment.js';
import { createRandom } from '../../core/random.js';

/** The tasks of a pool that are like a task, the nearest first, and the one that is least like it. */
interface Relatives {
  near: Task[];
  farthest: Task | undefined;
}

export type Retriever = (tasks: readonly Task[], pool: readonly Task[]) => Promise<Relatives[]>;

/** Ids are unique only within a split, so a task of another split is the same one only if its prompt is too. */
const othersIn = (pool: readonly Task[], task: Task): Task[] =>
  pool.filter(({ id, prompt }) => id !== task.id || prompt !== task.prompt);

export const byFamily: Retriever = async (tasks, pool) =>
  tasks.map((task) => {
    const random = createRandom('relatives', task.id);
    const others = othersIn(pool, task);
    const strangers = others.filter(({ family }) => family !== task.family);
    return {
      near: random.shuffle(others.filter(({ family }) => family === task.family)),
      farthest: strangers[random.int(strangers.length)],
    };
  });

/** An embedder's vectors have length 1, so this is their cosine. */
function dot(left: ArrayLike<number>, right: ArrayLike<number>): number {
  let product = 0;
  for (let index = 0; index < left.length; index++) product += (left[index] ?? 0) * (right[index] ?? 0);
  return product;
}

/** Each prompt is embedded once, when it is first needed. */
export function bySimilarity(embedder: Embedder): Retriever {
  const vectors = new Map<string, ArrayLike<number>>();
  return async (tasks, pool) => {
    const prompts = new Set([...pool, ...tasks].map(({ prompt }) => prompt));
    const fresh = [...prompts].filter((prompt) => prompt.trim() && !vectors.has(prompt));
    const embedded = fresh.length > 0 ? await embedder.embed(fresh) : [];
    for (const [index, prompt] of fresh.entries()) vectors.set(prompt, at(embedded, index));
    const vectorOf = ({ prompt }: Task): ArrayLike<number> => vectors.get(prompt) ?? [];
    return tasks.map((task) => {
      const near = othersIn(pool, task)
        .map((other) => ({ other, similarity: dot(vectorOf(task), vectorOf(other)) }))
        .sort((left, right) => right.similarity - left.similarity)
        .map(({ other }) => other);
      return { near, farthest: near.at(-1) };
    });
  };
}
