// A recall is made, then recorded and rewarded in either order, and then it teaches or expires.

import type { z } from 'zod';
import { type Context, checkRedactor, cleanText, hasStoresEmbedder } from './context.js';
import type { inputs } from './input.js';
import type { LessonWriter } from './lessons/writer.js';
import { PendingRecall, resultOf } from './recall.js';
import { renderBlock } from './render.js';
import { checkLength, type RecallTarget, type Recorded } from './store/store.js';
import { cleanCorrection, cleanTools, cleanTranscript } from './transcript.js';
import type { Recall, RewardOptions } from './types.js';

const UPKEEP_EVERY_MS = 60_000;

export class Episodes {
  /** The latest unfinished write to each recall, by its id. The next waits for it, so that they land in the order of the calls. */
  private readonly latest = new Map<string, Promise<unknown>>();
  private lastUpkeep = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly context: Context,
    private readonly writer: LessonWriter,
  ) {}

  async recall(task: string, request: z.output<typeof inputs.recall>): Promise<Recall> {
    const recalling = new PendingRecall(this.context, request);
    let repair: Promise<void> | undefined;
    const result = recalling.run(task, (write) => {
      repair = write;
      this.context.pending.start(write);
    });
    const saved = result.then(() => repair);
    this.hold(recalling.name.id, saved);
    const recall = await result;
    if (!recall.error) this.keepUp();
    return recall;
  }

  record(name: { scope?: string; id: string }, { transcript: given, tools, ...rest }: Recorded): Promise<void> {
    return this.inTurn(name.id, async () => {
      const { store, now } = this.context;
      checkLength('The transcript', given);
      await checkRedactor(this.context);
      const recalled = await this.customText(name);
      const clean = (text: string): Promise<string> =>
        cleanText(this.context, recalled && text.includes(recalled) ? text.replaceAll(recalled, '').trim() : text);
      const cleaned = {
        transcript: await cleanTranscript(given, clean),
        tools: tools && (await cleanTools(tools, clean)),
      };
      if (await store.record({ ...name, ...rest, ...cleaned, now: now() })) void this.writer.run();
    });
  }

  /** `onlyCorrects` is for a process other than the agent's: the verdict stays, and the agent's other lessons are left to it. */
  async reward(
    target: RecallTarget,
    reward: number,
    given: Omit<RewardOptions, 'scope'>,
    onlyCorrects = false,
  ): Promise<void> {
    // Which turns a conversation has is known only once their writes have landed.
    if ('conversation' in target) await Promise.all(this.latest.values());
    return this.inTurn('id' in target ? target.id : target.conversation, async () => {
      const { store, settings, now } = this.context;
      const clean = (text: string): Promise<string> => cleanText(this.context, text);
      if (given.feedback?.trim() || given.correct) await checkRedactor(this.context);
      const feedback = given.feedback?.trim() ? await clean(given.feedback) : undefined;
      const correction = await cleanCorrection(given.correct, clean);
      const claim =
        correction !== undefined && (await hasStoresEmbedder(this.context)) ? this.writer.claim() : undefined;
      const outcome = { reward, feedback, correction, claim, onlyCorrects };
      const { isDue, job } = await store.reward({ target, ...outcome, settings, now: now() });
      if (job) await this.writer.writeNow(job);
      if (isDue && !onlyCorrects) void this.writer.run();
    });
  }

  /** Writes the lessons that are due, a crashed process's too, and drops what has outlived its time. See retention.ts for `leap`. */
  async upkeep(leap?: number): Promise<void> {
    const { store, now } = this.context;
    this.lastUpkeep = now();
    // Not after the lessons, which a slow model could hold up for long.
    const sweep = async (): Promise<void> => {
      while (await store.sweep({ now: now(), leap }));
    };
    await Promise.all([this.writer.run(), sweep()]);
  }

  /** Upkeep runs when the memory is used, because a timer would not run in a serverless function. */
  private keepUp(): void {
    // A clock that was put back must not hold it up until the old time comes round again.
    if (Math.abs(this.context.now() - this.lastUpkeep) >= UPKEEP_EVERY_MS) this.context.pending.start(this.upkeep());
  }

  /** A caller's own block has no marks that we know, so it is rendered again to be found. */
  private async customText(name: { scope?: string; id: string }): Promise<string | undefined> {
    const { store, render, settings, now } = this.context;
    const recall = { ...name, now: now(), successReward: settings.successReward };
    const saved = render === renderBlock ? undefined : await store.findRecall(recall);
    return saved && resultOf(this.context, saved).text;
  }

  private inTurn(key: string, write: () => Promise<void>): Promise<void> {
    const written = Promise.resolve(this.latest.get(key)).then(write);
    this.hold(key, written);
    return written;
  }

  private hold(key: string, write: Promise<unknown>): void {
    const done: Promise<unknown> = Promise.allSettled([this.latest.get(key), write]).then(
      () => this.latest.get(key) === done && this.latest.delete(key),
    );
    this.latest.set(key, done);
  }
}
