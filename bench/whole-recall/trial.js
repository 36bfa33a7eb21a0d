// One side of the benchmark, in a process of its own and on a built package. It times the tasks that it is sent.
import { once } from 'node:events';
import { loadMem0 } from '../recall/mem0.js';

/**
 * @typedef {import('./stores.js').Side & { path: string, scope: string }} Job
 * @typedef {{ ms: number[], cpuMs: number, peakMb: number }} Timings
 * @typedef {(task: string) => Promise<unknown[]>} Recall
 */

/** @type {(job: Job, build: string) => Promise<Recall>} */
async function openOurs({ path, scope }, build) {
  /** @type {typeof import('../../src/memory/index.js')} */
  const { openMemory } = await import(build);
  const memory = await openMemory({ url: path, deadlineMs: 120_000 });
  return async (task) => {
    const { entries, error } = await memory.recall(task, { scope });
    if (error) throw error;
    return entries;
  };
}

/** It uses our embedder, so that only the memories differ. @type {(job: Job, folder: string) => Promise<Recall>} */
async function openTheirs({ path, scope }, folder) {
  /** @type {typeof import('../../src/models/open.js')} */
  const { toEmbedder } = await import(new URL('../../dist/models/open.js', import.meta.url).href);
  const embedder = toEmbedder();
  /** @param {string[]} texts */
  const embedDocuments = async (texts) => (await embedder.embed(texts)).map((vector) => [...vector]);
  /** @param {string} text */
  const embedQuery = async (text) => (await embedDocuments([text]))[0];
  await embedQuery('This loads the model.');
  const memory = new (loadMem0(folder).Memory)({
    embedder: { provider: 'langchain', config: { model: { embedQuery, embedDocuments } } },
    vectorStore: { provider: 'memory', config: { dbPath: path, dimension: 384 } },
    // A search calls no language model, but mem0 does not start without one.
    llm: { provider: 'openai', config: { apiKey: 'unused' } },
    disableHistory: true,
  });
  return async (task) => (await memory.search(task, { topK: 10, filters: { user_id: scope } })).results;
}

const [job] = /** @type {[Job]} */ (await once(process, 'message'));
const recall = await ('mem0' in job ? openTheirs(job, job.mem0) : openOurs(job, job.build));
process.on('disconnect', () => process.exit());
process.on('message', async (/** @type {string[]} */ tasks) => {
  const [ms, before] = [/** @type {number[]} */ ([]), process.cpuUsage()];
  for (const task of tasks) {
    const asked = performance.now();
    const found = await recall(task);
    ms.push(performance.now() - asked);
    // A recall that found nothing would be quick for the wrong reason.
    if (found.length === 0) throw new Error(`"${task}" recalled nothing.`);
  }
  const { user, system } = process.cpuUsage(before);
  process.send?.({ ms, cpuMs: (user + system) / 1000, peakMb: (process.resourceUsage().maxRSS * 1024) / 1e6 });
});
process.send?.('open');
