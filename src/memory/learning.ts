import { at, sum } from '../core/arrays.js';
import { messageOf, RunError } from '../core/errors.js';
import type { Model } from '../core/model.js';
import { abridge, clip } from '../core/text.js';
import type { Context } from './context.js';
import { within } from './deadline.js';
import { digestOf, newId } from './digest.js';
import { INTENT_CHARACTERS } from './embedding.js';
import { compactLesson, LESSON_CHARACTERS, lessonRequest } from './lessons.js';
import { estimateTokens } from './render.js';
import type { Embedding, LessonDraft, LessonJob } from './store.js';
import { withoutSystem } from './transcript.js';
import type { LessonEpisode } from './types.js';
import { DAY_MS, firstStanding, isSuccess } from './utility.js';

const STEP_LIMIT_MS = 120_000;
/** How long others leave a claimed lesson alone, and so when one that failed is tried again. */
const CLAIM_MS = 300_000;
const BATCH = { written: 4, compact: 64 };

/** Turns rewarded episodes into entries. The store is the queue, so any process can finish what another began. */
export class Learner {
  private running: Promise<void> | undefined;
  private again = false;

  constructor(private readonly context: Context) {}

  /** Writes every lesson that is due. Failures go to `onError`. */
  run(): Promise<void> {
    this.again = true;
    this.running ??= this.context.pending.track(this.drain());
    return this.running;
  }

  private async drain(): Promise<void> {
    const { store, embeddings, model, writeLesson, now, report } = this.context;
    const limit = model || writeLesson ? BATCH.written : BATCH.compact;
    try {
      // A process that could not store a lesson must not claim one.
      await store.checkEmbedder({ embedder: embeddings.name });
      while (this.again) {
        this.again = false;
        const jobs = await store.claimLessons({ now: now(), until: now() + CLAIM_MS, limit });
        if (jobs.length > 0) this.again = true;
        await this.learn(jobs);
      }
    } catch (error) {
      report(error);
    } finally {
      this.running = undefined;
    }
  }

  /** Written side by side but stored in order, so that a seeded run repeats. */
  private async learn(jobs: readonly LessonJob[]): Promise<void> {
    const { store, settings, now, report } = this.context;
    const embeddings = this.embed(jobs.map(({ task }) => task));
    const drafts = await Promise.allSettled(
      jobs.map(async (job, index) => this.draft(job, await at(embeddings, index))),
    );
    for (const [index, { key, version, id }] of jobs.entries()) {
      const draft = at(drafts, index);
      try {
        if (draft.status === 'rejected') throw draft.reason;
        await store.finishLesson({ key, version, draft: draft.value, maxEntries: settings.maxEntries, now: now() });
      } catch (cause) {
        report(new RunError(`The lesson of recall "${id}" will be tried again later: ${messageOf(cause)}`, { cause }));
      }
    }
  }

  /** One call for all. If that fails, one each, so that a text that the embedder refuses holds up no other. */
  private embed(tasks: readonly string[]): Promise<Embedding>[] {
    const many = (texts: readonly string[]): Promise<Embedding[]> =>
      within(STEP_LIMIT_MS, 'The embedder', (signal) => this.context.embeddings.many(texts, signal));
    const all = many(tasks);
    return tasks.map((task, index) =>
      all.then(
        (found) => at(found, index),
        async (error) => (tasks.length === 1 ? Promise.reject(error) : at(await many([task]), 0)),
      ),
    );
  }

  private async draft(job: LessonJob, embedding: Embedding): Promise<LessonDraft | undefined> {
    const { settings, writeLesson, now } = this.context;
    const { task, reward, feedback, unit } = job;
    const success = isSuccess(reward, settings.successReward);
    const episode = { task, transcript: withoutSystem(job.transcript), reward, success, feedback };
    const compact = compactLesson(episode);
    const lesson = await this.write(episode, compact);
    if (!lesson) return undefined;
    return {
      id: newId(),
      scope: job.scope,
      intent: abridge(task, INTENT_CHARACTERS),
      lesson,
      source: { kind: 'episode', recall: job.id, ...(unit !== undefined && { unit }), reward },
      createdAt: now(),
      standing: firstStanding(settings, reward),
      history: [],
      embedding,
      // A model words the same lesson differently each time, so what it was written from is compared.
      gist: digestOf(writeLesson ? lesson : (compact ?? lesson)),
      success,
      merge: settings.mergeDuplicates,
    };
  }

  private async write(episode: LessonEpisode, compact: string | undefined): Promise<string | undefined> {
    const { model, writeLesson, redact, report } = this.context;
    // The caller's own writer may exist to keep things out, so nothing stands in for it when it fails.
    if (writeLesson) {
      const lesson = await within(STEP_LIMIT_MS, '`writeLesson`', async () => writeLesson(episode));
      return lesson?.trim() ? redact(lesson.trim()) : undefined;
    }
    if (!model) return compact;
    try {
      const lesson = await this.ask(model, episode);
      return lesson ? clip(await redact(lesson), LESSON_CHARACTERS) : compact;
    } catch (cause) {
      report(new RunError(`${model.name} wrote no lesson, so a compact one is kept: ${messageOf(cause)}`, { cause }));
      return compact;
    }
  }

  /** Reserves the most that the call may cost beforehand, so that processes cannot pass the cap together. */
  private async ask(model: Model, episode: LessonEpisode): Promise<string | undefined> {
    const { store, settings, now } = this.context;
    const request = { ...lessonRequest(episode), maxTokens: settings.lessonTokens };
    const reserved = sum(request.messages.map(({ content }) => estimateTokens(content))) + request.maxTokens;
    const day = Math.floor(now() / DAY_MS);
    if (!(await store.spendTokens({ day, tokens: reserved, cap: settings.lessonTokensPerDay }))) return undefined;
    const { text, usage } = await within(STEP_LIMIT_MS, 'It', (signal) => model.generate({ ...request, signal }));
    // A server that reports no usage is charged the reservation.
    const used = usage?.input + usage?.output || reserved;
    await store.spendTokens({ day, tokens: used - reserved, cap: Number.POSITIVE_INFINITY });
    const lesson = text.replace(/<think>[\s\S]*?(<\/think>|$)/, '').trim();
    if (lesson) return lesson;
    throw new RunError(`its reply was empty. If it reasons first, raise lessonTokens from ${request.maxTokens}.`);
  }
}
