import { operationsOf } from '../sql/operations.js';
import type { RecallName, Store } from '../store.js';
import { connect } from './transactions.js';

/** Two rewards for one recall must land in the order that they were given, though each has its own connection. */
function inTurns(): <Q extends RecallName, R>(operation: (query: Q) => Promise<R>) => (query: Q) => Promise<R> {
  const latest = new Map<string, Promise<unknown>>();
  return (operation) => async (query) => {
    const name = JSON.stringify([query.scope, query.id]);
    const run = () => operation(query);
    const turn = (latest.get(name) ?? Promise.resolve()).then(run, run);
    latest.set(name, turn);
    return turn.finally(() => latest.get(name) === turn && latest.delete(name));
  };
}

export async function openPostgresStore(url: string, lockTimeoutMs: number): Promise<Store> {
  const server = await connect(url, lockTimeoutMs);
  const [operations, inTurn] = [operationsOf(server), inTurns()];
  return {
    ...operations,
    withdrawRecall: inTurn(operations.withdrawRecall),
    record: inTurn(operations.record),
    reward: inTurn(operations.reward),
    async copyTo(target) {
      const { openSqliteStore } = await import('../sqlite/client.js');
      const copy = await openSqliteStore({ path: ':memory:', lockTimeoutMs });
      try {
        await copy.copyFrom({ url });
        await copy.copyTo(target);
      } finally {
        await copy.close();
      }
    },
    close: () => server.close(),
  };
}
