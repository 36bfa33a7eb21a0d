// What the server calls: an embedder, and a simulated teacher that knows each task's answer and gets a twentieth wrong.
import { json } from 'node:stream/consumers';
import type { Embedder } from '../../src/core/model.js';
import { createRandom } from '../../src/core/random.js';
import type { DatasetTask } from '../../src/environments/dataset/task.js';
import { withoutBlocks } from '../../src/memory/render.js';
import { serveOnLoopback } from '../../test/support/openai-server.js';

const ACCURACY = 0.95;

/** A wrong answer is another label, or the right call without its last argument. */
export function answerOf({ id, answer, choices }: DatasetTask, seed: number): string {
  const random = createRandom('teacher', seed, id);
  if (random() < ACCURACY) return answer;
  if (choices) return random.pick(choices.filter((choice) => choice !== answer));
  const call = JSON.parse(answer) as { name: string; arguments: object };
  return JSON.stringify({ ...call, arguments: Object.fromEntries(Object.entries(call.arguments).slice(0, -1)) });
}

export async function startUpstream(embedder: Embedder, tasks: readonly DatasetTask[], seed: number) {
  const longestFirst = tasks.toSorted((left, right) => right.prompt.length - left.prompt.length);
  const asked = new Set<string>();
  const { url, close } = await serveOnLoopback(async (request, response) => {
    const { messages = [], input } = (await json(request)) as { messages?: { content: string }[]; input?: string[] };
    response.setHeader('content-type', 'application/json');
    if (input) {
      const data = (await embedder.embed(input)).map((vector, index) => ({ index, embedding: [...vector] }));
      return response.end(JSON.stringify({ data }));
    }
    const text = withoutBlocks(messages.at(-1)?.content ?? '');
    const task = longestFirst.find(({ prompt }) => text.startsWith(prompt));
    if (task) asked.add(task.prompt);
    const message = { role: 'assistant', content: task ? answerOf(task, seed) : 'OK' };
    return response.end(JSON.stringify({ id: 'simulated', choices: [{ index: 0, message, finish_reason: 'stop' }] }));
  });
  return { url: `${url}/v1`, asked, close };
}
