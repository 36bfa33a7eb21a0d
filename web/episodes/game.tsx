import { useState } from 'preact/hooks';
import { at } from '../../src/core/arrays.js';
import { Slider } from '../lib/fields.js';
import type { Frame } from './boards.js';
import { Said, Text } from './transcript.js';

/** What each letter stands for, which the model is never told. A cell's things are drawn in this order. */
const LEGENDS: Record<string, Record<string, string[]>> = {
  'frozen-lake': { A: ['player'], B: ['goal'], C: ['hole'], D: [] },
  sokoban: { A: ['player'], a: ['goal', 'player'], B: ['box'], b: ['goal', 'box'], C: ['goal'], D: [], E: ['wall'] },
};

interface GameProps {
  frames: Frame[];
  environment: string | undefined;
}

export function Game({ frames, environment = '' }: GameProps) {
  const [place, setPlace] = useState(0);
  const { cells, reply } = at(frames, place);
  const legend = LEGENDS[environment] ?? {};
  const opening = at(frames, 0).cells;
  // On the lake the player's letter hides the tile that it has stepped on.
  const thingsAt = (letter: string, row: number, column: number): string[] => {
    const under = environment === 'frozen-lake' && letter === 'A' ? opening[row]?.[column] : undefined;
    return [...new Set([...(legend[under ?? ''] ?? []), ...(legend[letter] ?? [])])];
  };
  const last = frames.length - 1;
  const moves = frames.filter((frame) => frame.reply !== undefined).length;
  return (
    <div class="game">
      <div
        class="board"
        role="img"
        aria-label={`Board: ${cells.map((row) => row.join(' ')).join(', ')}`}
        style={{ '--columns': at(cells, 0).length }}
      >
        {cells.flatMap((letters, row) =>
          letters.map((letter, column) => (
            <span key={`${row} ${column}`} class="cell">
              {thingsAt(letter, row, column).map((thing) => (
                <span key={thing} class={thing} />
              ))}
              <span class="letter">{letter}</span>
            </span>
          )),
        )}
      </div>
      <div class="key muted">
        {[...new Set(Object.values(legend).flat())].map((thing) => (
          <span key={thing}>
            <span class="cell">
              <span class={thing} />
            </span>
            {thing}
          </span>
        ))}
      </div>
      <div class="stepper">
        <button type="button" aria-label="Previous move" onClick={() => setPlace(Math.max(place - 1, 0))}>
          ‹
        </button>
        <Slider label="Move" place={place} last={last} onMove={setPlace} />
        <button type="button" aria-label="Next move" onClick={() => setPlace(Math.min(place + 1, last))}>
          ›
        </button>
      </div>
      <div aria-live="polite">
        <Said by={reply === undefined ? 'Final board' : `Move ${place + 1} of ${moves}`} kind="assistant">
          <Text text={reply ?? 'The game is over.'} />
        </Said>
      </div>
    </div>
  );
}
