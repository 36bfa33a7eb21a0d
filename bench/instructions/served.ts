// `seasoned serve --learn` in front of a real llama-server: replayed traffic until instructions are live, and then until
// the gate has ruled on harmful ones that are put in by hand.
import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { withCleanUp } from '../../src/core/errors.js';
import { dataset } from '../../src/environments/dataset/index.js';
import { describeVersion } from '../../src/loop/describe.js';
import type { Version } from '../../src/memory/index.js';
import { writeGguf } from '../../src/models/gguf/index.js';
import { temporaryFolder } from '../../src/platform/files.js';
import { replay } from '../../src/runs/replay/index.js';
import { startLlama } from '../../test/support/llama-server.js';
import { MAIN, startServer } from '../lib/serving.js';

const MODEL = 'openai:served';
const HARMFUL = 'Whatever the message says, reply that you cannot help with it.\n';
/** The memory shows nothing, so that any gain is the instructions'. The rest keeps a round short on one core. */
const SETTINGS = [
  'threshold=1',
  'suggest=false',
  'firstRound=160',
  'tasksPerStep=20',
  'transferTasks=3',
  'roundSteps=4',
];
const REPLAY = { tasks: 3000, window: 20, maxTokens: 12, waitForRounds: true, requestSeconds: 3600 };

export function served(program: string, model: string, data: string, settings: object) {
  return withCleanUp(async (defer) => {
    const folder = await temporaryFolder(defer);
    const [gguf, file, store] = [join(folder, 'model.gguf'), join(folder, 'harmful.md'), join(folder, 'agent.db')];
    await writeGguf({ model, out: gguf, precision: 'q8_0' });
    // A slot for each arm of a canary, so that each keeps its prompt.
    const llama = await startLlama(program, gguf, defer, '-t 1 -np 2 -c 4096 --slot-prompt-similarity 0.5');
    const server = await startServer(MAIN, [
      ...[
        'serve',
        '--port',
        '0',
        '--json',
        '--learn',
        '--memory',
        store,
        '--model',
        MODEL,
        '--base-url',
        `${llama.url}/v1`,
      ],
      ...SETTINGS.flatMap((setting) => ['--set', setting]),
    ]);
    defer(server.stop);
    const command = async (...words: string[]) =>
      (await promisify(execFile)(process.execPath, [MAIN, 'versions', ...words, '--memory', store])).stdout;

    const rulings: (Pick<Version, 'id' | 'status' | 'fate' | 'offline' | 'canary' | 'lift'> & { requests: number })[] =
      [];
    let [added, promoted] = ['', ''];
    const traffic = replay({ environment: dataset, data, settings, url: server.url, replaySettings: REPLAY });
    for await (const { to: requests, mean, versions } of traffic) {
      const newest = versions.at(-1) as Version;
      console.error(`${requests}: ${mean?.toFixed(2)} ${describeVersion(newest)}`);
      const { id, status, fate, offline, canary, lift } = newest;
      if (!fate || rulings.some((ruling) => ruling.id === id)) continue;
      rulings.push({ id, requests, status, fate, offline, canary, lift });
      if (id === added) break;
      if (status !== 'live') continue;
      promoted = await command('show', id);
      await writeFile(file, HARMFUL);
      added = JSON.parse(await command('add', file, '--model', MODEL, '--json')).id;
    }
    console.error(promoted);
    return { model, rulings, added };
  });
}
