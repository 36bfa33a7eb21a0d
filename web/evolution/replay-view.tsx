import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { clamp } from '../../src/core/arrays.js';
import { counted } from '../../src/core/text.js';
import type { Pairing, StoredReplay } from '../../src/server/dashboard/api.js';
import { Pending } from '../lib/elements.js';
import { Segmented, Slider } from '../lib/fields.js';
import { useApi } from '../lib/server.js';
import { paint } from './paint.js';

/** A replay lasts about this long, unless its frames would then be too quick or too slow to follow. */
const LENGTH_MS = 8000;
const FRAME_MS = { least: 40, most: 250 };
const VIEWS = [
  ['close', 'Close up'],
  ['whole', 'Whole level'],
] as const;

function Ending({ replay: { won, broke, ending, steps } }: { replay: StoredReplay }) {
  return (
    <p class="ending">
      <strong class={won ? 'good' : 'bad'}>{won ? 'Won' : 'Lost'}</strong> after {counted(steps, 'step')}
      {won ? '' : broke ? `, when the policy failed: ${ending}` : `: ${ending}`}
    </p>
  );
}

/** A vehicle is followed where the whole level is more than this many times its length, in a view of the second. */
const LENGTHS = { level: 40, view: 16 };

/** The side of a view that follows the policy's vehicle, if the whole level would make a speck of it. */
function closeUpOf({ scenery, frames }: StoredReplay): number | undefined {
  const own = frames[0]?.at(-1);
  if (own?.kind !== 'rect' || own.angle === undefined) return scenery.follow;
  const isSpeck = Math.max(scenery.width, scenery.height) > LENGTHS.level * own.width;
  return scenery.follow ?? (isSpeck ? LENGTHS.view * own.width : undefined);
}

function Player({ replay }: { replay: StoredReplay }) {
  const { scenery, frames, policy, builder } = replay;
  const closeUp = closeUpOf(replay);
  const [view, setView] = useState('close');
  const last = Math.max(frames.length - 1, 0);
  const canvas = useRef<HTMLCanvasElement>(null);
  const [place, setPlace] = useState(0);
  const [isStarted, setStarted] = useState(() => !matchMedia('(prefers-reduced-motion: reduce)').matches);
  const isPlaying = isStarted && place < last;

  useLayoutEffect(() => {
    if (canvas.current)
      paint(canvas.current, { ...scenery, follow: view === 'close' ? closeUp : undefined }, frames[place] ?? []);
  }, [replay, place, view]);
  useEffect(() => {
    if (!isPlaying) return;
    const pause = clamp(LENGTH_MS / last, FRAME_MS.least, FRAME_MS.most);
    const timer = setInterval(() => setPlace((shown) => Math.min(shown + 1, last)), pause);
    return () => clearInterval(timer);
  }, [isPlaying, last]);

  function toggle(): void {
    if (place === last) setPlace(0);
    setStarted(!isPlaying);
  }
  function scrub(to: number): void {
    setStarted(false);
    setPlace(to);
  }
  return (
    <>
      <canvas ref={canvas} role="img" aria-label={`${policy} playing a level of ${builder}`} />
      <div class="stepper">
        <button type="button" onClick={toggle}>
          {isPlaying ? 'Pause' : 'Play'}
        </button>
        <Slider label="Frame" place={place} last={last} onMove={scrub} />
        <small>
          {place} / {last}
        </small>
      </div>
      <div class="heading-row">
        <Ending replay={replay} />
        {closeUp && <Segmented label="View" value={view} choices={VIEWS} onChange={setView} />}
      </div>
    </>
  );
}

export function ReplayView({ run, pairing: { policy, builder } }: { run: string; pairing: Pairing }) {
  const { data, error } = useApi<StoredReplay>('evolution/replay', { run, policy, builder });
  const [isLarge, setLarge] = useState(false);
  return (
    <section class={`card padded replay ${isLarge ? 'large' : ''}`} aria-label="Replay">
      <div class="heading-row">
        <h2>
          {policy} on {builder} {data && <small>The first of this payoff's {data.won ? 'episodes' : 'defeats'}</small>}
        </h2>
        <button type="button" class="quiet" onClick={() => setLarge(!isLarge)}>
          {isLarge ? 'Shrink' : 'Enlarge'}
        </button>
      </div>
      {(error || !data) && <Pending error={error} />}
      {data && <Player key={`${policy} ${builder}`} replay={data} />}
    </section>
  );
}
