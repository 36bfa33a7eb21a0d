// What a game's path says about it.
import { dirname, resolve, sep } from 'node:path';
import type { SplitName } from '../../core/environment.js';
import { ARCHIVE } from '../data/archives.js';
import type { TreeFile } from '../data/file-tree.js';

export const GAME_FILE = /\.tw-pddl(\.gz)?$/i;
/** Its valid_train games are in no official split. */
const SPLITS = new Map<string, SplitName | 'unused'>([
  ['train', 'train'],
  ['valid_seen', 'validation'],
  ['valid_unseen', 'test'],
  ['valid_train', 'unused'],
]);
/** A split's folder, a task's and a trial's. */
const USUAL_DEPTH = 3;

export interface Place {
  id: string;
  /** Absent where no folder names one. */
  split: SplitName | 'unused' | undefined;
}

export function placeOfGame({ file, folders, archive, name }: TreeFile): Place {
  const path = archive
    ? [...resolve(archive.replace(ARCHIVE, '')).split(sep), ...folders]
    : dirname(resolve(file)).split(sep);
  // The user may have named a split, or something inside one. Folders further up are theirs, and mean nothing.
  const near = path.slice(-Math.max(USUAL_DEPTH, folders.length + 1));
  const index = near.findLastIndex((folder) => SPLITS.has(folder.toLowerCase()));
  const inside = index >= 0 ? near.slice(index + 1) : near.slice(-Math.max(USUAL_DEPTH - 1, folders.length));
  const stem = name.replace(GAME_FILE, '');
  const isUsual = inside.length > 0 && (stem === 'game' || name === 'gt_traj.json');
  // An archive's name may stand between a split's folder and its games.
  const around = archive
    ? dirname(resolve(archive))
        .split(sep)
        .slice(-Math.max(1, USUAL_DEPTH - folders.length))
    : [];
  const split = [...around, ...near].map((folder) => SPLITS.get(folder.toLowerCase())).findLast(Boolean);
  return { id: (isUsual ? inside : [...inside, stem]).join('/'), split };
}
