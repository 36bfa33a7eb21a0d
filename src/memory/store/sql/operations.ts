// The `Store` of any SQL database: each operation in a transaction of the right kind.

import type { Store } from '../store.js';
import { advanceCanary, canAdvance } from './canaries.js';
import * as entries from './entries.js';
import * as erasure from './erasure.js';
import * as guards from './guards.js';
import * as lessons from './lessons.js';
import * as monitoring from './monitoring.js';
import { nearest, survey } from './nearest.js';
import * as reading from './reading.js';
import * as recalls from './recalls.js';
import { retire } from './retiring.js';
import { reward } from './rewards.js';
import { rewind } from './rewinding.js';
import * as rounds from './rounds.js';
import * as sharing from './sharing.js';
import type { Tables, Transactions, Writing } from './tables.js';
import * as vectors from './vectors.js';
import * as versions from './versions.js';

type Operation<Q, R> = (db: Tables, query: Q) => Promise<R>;

/** What is the same on every database. */
export function operationsOf(transactions: Transactions): Omit<Store, 'copyTo' | 'close'> {
  const read =
    <Q, R>(operation: Operation<Q, R>) =>
    (query: Q) =>
      transactions.read((db) => operation(db, query));
  const write =
    <Q, R>(operation: Operation<Q, R>, how?: Writing) =>
    (query: Q) =>
      transactions.write((db) => operation(db, query), how);
  const quick = { quick: true };
  /** An erasure leaves a live version's weights, so the change that takes it out of service completes that erasure. */
  const replacing =
    <Q extends { scope: string }, R>(change: (query: Q) => Promise<R>) =>
    async (query: Q) => {
      const marked = await read(versions.toBeReplaced)(query);
      const result = await change(query);
      if (marked && marked !== (await read(versions.toBeReplaced)(query))) await transactions.erase(async () => {});
      return result;
    };

  return {
    guards: () => transactions.read(guards.guards),
    setGuards: async (query) => (await read(guards.unchangedGuards)(query)) ?? write(guards.setGuards)(query),
    reviewEntries: async () =>
      (await transactions.read(sharing.needsReview)) && transactions.write(sharing.reviewEntries, quick),
    share: write(sharing.share),
    checkEmbedder: read(vectors.checkEmbedder),
    addEntries: write(entries.addEntries),
    addEntry: write(entries.addEntry),
    editEntry: write(entries.editEntry),
    listEntries: read(reading.listEntries),
    ownersView: read(sharing.ownersView),
    entryPage: read(reading.entryPage),
    history: read(reading.history),
    scopes: () => transactions.read(reading.scopes),
    survey: read(survey),
    nearest: read(nearest),
    sampleVectors: read(vectors.sampleVectors),
    setThreshold: write(vectors.setThreshold),
    unstagedPage: read(vectors.unstagedPage),
    stageVectors: write(vectors.stageVectors, quick),
    adoptStaged: write(vectors.adoptStaged),
    stalePage: read(vectors.stalePage),
    refreshVectors: write(vectors.refreshVectors, quick),
    findRecall: read(recalls.findRecall),
    saveRecall: write(recalls.saveRecall, quick),
    withdrawRecall: write(recalls.withdrawRecall, quick),
    record: write(recalls.record),
    reward: write(reward),
    retire: write(retire),
    rewind: write(rewind, { alone: true }),
    addChats: write(recalls.addChats),
    chatPage: read(reading.chatPage),
    // This and `sweep` usually have nothing to do, which needs no lock to see.
    claimLessons: async (query) =>
      (await read(lessons.dueKeys)(query)).length === 0 ? [] : write(lessons.claimLessons, quick)(query),
    finishLessons: write(lessons.finishLessons, quick),
    spendTokens: write(lessons.spendTokens, { ...quick, once: true }),
    passagePage: read(erasure.passagePage),
    forget: async (query) =>
      (await read(erasure.hasAnything)(query))
        ? transactions.erase((db) => erasure.forget(db, query))
        : { entries: 0, recalls: 0 },
    sweep: async (query) => (await read(erasure.needsSweep)(query)) && write(erasure.sweep)(query),
    summary: read(reading.summary),
    timeline: read(monitoring.timeline),
    failures: read(monitoring.failures),
    scopesInUse: () => transactions.read(monitoring.scopesInUse),
    versions: read(versions.versions),
    versionFiles: read(versions.versionFiles),
    advanceCanary: async (query) =>
      (await read(canAdvance)(query)) ? replacing(write(advanceCanary))(query) : undefined,
    approve: write(rounds.approve),
    promote: replacing(write(versions.promote)),
    // With no id, a second try would undo a second version.
    rollBack: replacing(write(versions.rollBack, { once: true })),
    beginRound: write(rounds.beginRound),
    holdRound: write(rounds.holdRound, quick),
    finishRound: replacing(write(rounds.finishRound)),
    withdrawLive: replacing(write(rounds.withdrawLive)),
    countLogged: read(rounds.countLogged),
    loggedPage: read(rounds.loggedPage),
    loggedByKey: read(rounds.loggedByKey),
    regressions: read(rounds.regressions),
  };
}
