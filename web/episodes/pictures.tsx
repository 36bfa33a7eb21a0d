// Steps through the pictures that an episode carries, each with the replies that followed it.
import { useState } from 'preact/hooks';
import { at } from '../../src/core/arrays.js';
import type { Episode } from '../../src/core/episode.js';
import { Slider } from '../lib/fields.js';
import { Said, Words } from './transcript.js';

export function Pictures({ episode: { calls, pictures = [] } }: { episode: Episode }) {
  const [place, setPlace] = useState(0);
  const { rows, afterCalls } = at(pictures, place);
  const cells = rows.map((row) => [...row]);
  const legend = new Map(pictures.slice(0, place + 1).flatMap(({ legend = {} }) => Object.entries(legend)));
  const replies = calls.slice(afterCalls, pictures[place + 1]?.afterCalls);
  const last = pictures.length - 1;
  return (
    <div class="game">
      <div
        class="board"
        role="img"
        aria-label={`Board: ${cells.map((row) => row.join(' ')).join(', ')}`}
        style={{ '--columns': Math.max(...cells.map(({ length }) => length)) }}
      >
        {cells.flatMap((letters, row) =>
          letters.map((letter, column) => (
            <span key={`${row} ${column}`} class="cell" style={{ gridColumn: column + 1 }}>
              {legend.get(letter)?.map((piece) => (
                <span key={piece} class={piece} />
              ))}
              <span class="letter">{letter}</span>
            </span>
          )),
        )}
      </div>
      <div class="key muted">
        {[...new Set([...legend.values()].flat())].map((piece) => (
          <span key={piece}>
            <span class="cell">
              <span class={piece} />
            </span>
            {piece}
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
        {replies.map(({ text, toolCalls }, index) => (
          <Said key={index} by={`Move ${afterCalls + index + 1} of ${calls.length}`} kind="assistant">
            <Words content={text} toolCalls={toolCalls} />
          </Said>
        ))}
        {place === last && replies.length === 0 && <Said by="Final board" kind="assistant" text="The game is over." />}
      </div>
    </div>
  );
}
