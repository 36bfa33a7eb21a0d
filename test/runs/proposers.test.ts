import { appendFileSync, existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import type { Progress } from '../../src/core/progress.js';
import { manualModel, trainingClock } from '../../src/human/inbox.js';
import { covolve, maze, train } from '../../src/index.js';
import { RunFolder } from '../../src/runs/folder/folder.js';
import { journalled, replayModel } from '../../src/runs/folder/journal.js';
import { scriptedModel } from '../support/scripted-model.js';
import { temporaryTree } from '../support/temporary-tree.js';

const asking = (content: string, seed = 1) => ({ messages: [{ role: 'user' as const, content }], seed });

function promptIn(folder: string): Promise<string> {
  return vi.waitUntil(() => readdirSync(folder).find((name) => name.endsWith('.prompt.md')), 30_000);
}

describe('the manual model', () => {
  it('waits past an empty reply, and files the exchange', async () => {
    const [folder, states] = [temporaryTree(), [] as boolean[]];
    const model = manualModel({ folder, pollMs: 5, onWaiting: async (waiting) => void states.push(waiting) });
    const reply = model.generate(asking('Say é.'));
    const prompt = await promptIn(folder);
    expect(readFileSync(join(folder, prompt), 'utf8')).toBe('Say é.\n');
    const path = join(folder, prompt.replace('prompt', 'reply'));
    writeFileSync(path, '');
    await new Promise((resolve) => setTimeout(resolve, 50));
    writeFileSync(path, Buffer.from('\uFEFFé\r\n', 'utf16le'));
    expect((await reply).text).toBe('é');
    expect([readdirSync(folder), readdirSync(join(folder, 'answered')).length, states]).toEqual([
      ['answered'],
      2,
      [true, false],
    ]);
  });

  it('finds a reply that was written while it was down', async () => {
    const [folder, stop] = [temporaryTree(), new AbortController()];
    const stopped = manualModel({ folder, signal: stop.signal }).generate(asking('Hello?'));
    const prompt = await promptIn(folder);
    stop.abort(new Error('Stopped.'));
    await expect(stopped).rejects.toThrow('Stopped.');
    writeFileSync(join(folder, prompt.replace('prompt', 'reply')), 'Hello.');
    expect((await manualModel({ folder, pollMs: 5 }).generate(asking('Hello?'))).text).toBe('Hello.');
  });
});

describe('waiting for a person', () => {
  /** Returns the means to move the clock on by so many hours. */
  function fakeClock(): (hours: number) => void {
    const real = performance.now.bind(performance);
    let skipped = 0;
    const now = vi.spyOn(performance, 'now').mockImplementation(() => real() + skipped);
    onTestFinished(() => now.mockRestore());
    return (hours) => {
      skipped += hours * 3_600_000;
    };
  }

  it('stops the clock until the last of those who wait has an answer', async () => {
    const [skip, states] = [fakeClock(), [] as boolean[]];
    const { now, pausing } = trainingClock({ folder: '', onWaiting: async (waiting) => void states.push(waiting) });
    const started = now();
    for (const waiting of [true, true, false, false]) {
      await pausing.onWaiting(waiting);
      skip(10);
    }
    expect([Math.round((now() - started) / 3_600_000), states]).toEqual([10, [true, true, true, false]]);
  });

  it("uses none of a run's minutes, and each refused reply is named with its reason", async () => {
    const [skip, out, warnings] = [fakeClock(), join(temporaryTree(), 'run'), [] as string[]];
    const answers = ['I would rather not.', '```js\nfunction build() { return 1; }\n```'];
    const names: string[] = [];
    function onProgress(progress: Progress): void {
      if (progress.kind === 'warning') warnings.push(progress.message);
      const [, name] = (progress.kind === 'note' && / in (\w+\.reply\.md)/.exec(progress.message)) || [];
      if (!name) return;
      skip(24);
      writeFileSync(join(out, 'inbox', name), answers[(names.push(name) - 1) % 2]);
    }
    const method = covolve({ candidates: 1, builderCandidates: 1, repairs: 1, episodes: 4, workers: 1 });
    const runSettings = { testTasks: 1, validateEvery: 0 };
    await train({ method, environment: maze, model: 'manual', steps: 2, minutes: 60, out, runSettings, onProgress });
    const { spent } = await new RunFolder(out).readRecord();
    expect([spent.steps, spent.seconds < 3600]).toEqual([2, true]);
    const refusals = warnings.filter((message) => message.includes('refused'));
    expect(refusals.map((message) => /^The reply (\S+) was refused\./.exec(message)?.[1])).toEqual(names);
    expect(refusals.slice(0, 2)).toEqual([expect.stringMatching(/no code block/), expect.stringMatching(/level/)]);
    expect(names.every((name) => existsSync(join(out, 'inbox', 'answered', name)))).toBe(true);
  });
});

describe('the journal', () => {
  async function recorded() {
    const path = join(temporaryTree(), 'exchanges.jsonl');
    const model = scriptedModel(({ seed }) => `Reply\u2028${seed}.`);
    await (await journalled(model, path)).generate(asking('First.'));
    return { path, model };
  }

  it('asks for nothing twice, and outlives a line that a kill cut short', async () => {
    const { path, model } = await recorded();
    // The cut is inside a character.
    appendFileSync(path, Buffer.from('{"format":1,"model":"scré').subarray(0, -1));
    const resumed = await journalled(model, path);
    await Promise.all([resumed.generate(asking('First.')), resumed.generate(asking('Second.', 2))]);
    expect(model.requests.map(({ seed }) => seed)).toEqual([1, 2]);
    const replay = await replayModel(path, undefined);
    expect((await replay.generate(asking('Second.', 2))).text).toBe('Reply\u20282.');
  });

  it('warns of a changed prompt in a replay, and refuses a new request', async () => {
    const events: Progress[] = [];
    const replay = await replayModel((await recorded()).path, (event) => events.push(event));
    await replay.generate(asking('Other.'));
    expect(events).toEqual([{ kind: 'warning', message: expect.stringContaining('A prompt differs') }]);
    await expect(replay.generate(asking('First.', 2))).rejects.toThrow('has no reply to this request');
  });

  it.each([
    ['{"format":2}\n', /has format 2, from a newer Seasoned/],
    ['Hello\n', /Line 1 of .* is not a recorded exchange \(it is not JSON\)/],
    ['{"format":1,"usage":{"input":NaN,"output":1}}\n', /Line 1 of .* \(it is not JSON\)/],
    ['{"format":1,"usage":{"input":1,"output":1},}\n', /Line 1 of .* \(it is not JSON\)/],
    ['{"format":1,"usage":{"input":1,"output":1}', /has no recorded exchange/],
    ['\n', /has no recorded exchange/],
  ])('refuses %j', async (text, error) => {
    const path = join(temporaryTree({ 'exchanges.jsonl': text }), 'exchanges.jsonl');
    await expect(replayModel(path, undefined)).rejects.toThrow(error);
  });
});
