import { at, groupBy } from '../../core/arrays.js';
import type { Warn } from '../../core/progress.js';
import { counted } from '../../core/text.js';
import { quote } from '../data/table.js';
import type { Row } from './task.js';

/** An id for each row that no other row has: its own where it has one, and otherwise its record number. */
export function assignIds(rows: readonly Row[], isFolder: boolean, warn: Warn): Map<Row, string> {
  const [owners, others] = [rows.filter((row) => row.ownId), rows.filter((row) => !row.ownId)];
  const sharers = [...groupBy(owners, ({ ownId }) => ownId).values()];
  const splitsShareIds = isFolder && sharers.some((group) => group.some(({ split }) => split !== at(group, 0).split));
  if (splitsShareIds) warn('The splits use the same ids, so each id now starts with its split, as in "test-1".');

  const wantedId = ({ ownId, split, number }: Row): string => {
    if (ownId) return splitsShareIds ? `${split}-${ownId}` : ownId;
    return isFolder ? `${split}-${number}` : String(number);
  };
  const claims = groupBy([...owners, ...others], wantedId);
  const ids = new Map<Row, string>();
  const renamed: Row[] = [];
  for (const [id, claimants] of claims) {
    let copy = 1;
    for (const [index, row] of claimants.entries()) {
      if (index > 0) {
        do copy++;
        while (claims.has(`${id}#${copy}`));
        renamed.push(row);
      }
      ids.set(row, index === 0 ? id : `${id}#${copy}`);
    }
  }

  const [first] = renamed;
  if (first) {
    warn(
      `${first.place}: the id ${quote(wantedId(first))} is taken, so this row is ${quote(ids.get(first) ?? '')} ` +
        `(${counted(renamed.length, 'row')} renamed in all). --set id=COLUMN takes ids from another column.`,
    );
  }
  return ids;
}
