// Fills the disk under a memory or a run, leaving various amounts free, and prints what came of it.
import { readFileSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { cartpole, dqn, train } from 'seasoned';
import { openMemory } from 'seasoned/memory';

function fill(kilobytesLeft) {
  const { bavail, bsize } = statfsSync('.');
  writeFileSync('filler', Buffer.alloc(bavail * bsize - kilobytesLeft * 1024));
}

async function memory(kilobytesLeft) {
  const embedder = { name: 'flat', embed: async (texts) => texts.map(() => Float32Array.of(1, 0)) };
  const open = () => openMemory({ url: `file:${kilobytesLeft}.db`, embedder });
  const first = await open();
  const expected = [];
  const add = (store, intent) =>
    store.add({ intent, lesson: `${intent} `.repeat(200) }).then(() => expected.push(intent));
  await add(first, 'before');
  fill(kilobytesLeft);
  let error;
  for (let n = 0; !error; n++) await add(first, `task ${n}`).catch(({ message }) => (error = message));
  rmSync('filler');
  await add(first, 'after');
  await first.close();
  const second = await open();
  const found = (await second.list({ limit: 1000 })).map(({ intent }) => intent);
  await second.close();
  return { error, found: found.sort(), expected: expected.sort() };
}

async function run(kilobytesLeft) {
  const runSettings = { checkpointEvery: 1, validateEvery: 0, testTasks: 2 };
  const options = { method: dqn({ stepLength: 200 }), environment: cartpole, steps: 3, runSettings };
  const learnt = async (out, more) => {
    await train({ ...options, out, ...more });
    return readFileSync(`${out}/checkpoints/000003/learnt/controller.json`, 'utf8');
  };
  const onMetrics = ({ kind, step }) => kind === 'train' && step === 2 && fill(kilobytesLeft);
  const error = await learnt('cut', { onMetrics }).catch(({ message }) => message);
  rmSync('filler');
  const trial = { error, found: await learnt('cut', { resume: true }), expected: await learnt('whole') };
  for (const folder of ['cut', 'whole']) rmSync(folder, { recursive: true });
  return trial;
}

const trials = [];
for (const kilobytesLeft of [0, 8, 40]) trials.push(await { memory, run }[process.argv[2]](kilobytesLeft));
console.log(JSON.stringify(trials));
