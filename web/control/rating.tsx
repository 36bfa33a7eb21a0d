// Shows pairs of clips to a rater, and sends the ratings.
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { COMMENT_CHARACTERS } from '../../src/core/text.js';
import type { Clip, Question, Rating, Round } from '../../src/server/dashboard/api.js';
import { paint } from '../evolution/paint.js';
import { Loading, Notice } from '../lib/elements.js';
import { Segmented, Slider } from '../lib/fields.js';
import { send, useApi, useSending } from '../lib/server.js';

const POLL_MS = 1000;
/** A new pair takes no verdict for this long, so that the rest of a double click cannot rate it unseen. */
const UNSEEN_MS = 1000;
const SIDES = ['left', 'right'] as const;
const SPEEDS = ['1', '2', '4', '8'].map((times) => [times, `${times}×`] as const);
const MARKS = [
  ['good', 'Good'],
  ['', 'Neither'],
  ['bad', 'Bad'],
] as const;
const VERDICTS = [
  ['left', 'Left is better'],
  ['tie', 'About the same'],
  ['right', 'Right is better'],
] as const;

/** By aspect. */
type Marks = Record<string, string>;

function Screen({ clip: { scenery, frames, ending }, place, name }: { clip: Clip; place: number; name: string }) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const shown = Math.min(place, frames.length - 1);
  useLayoutEffect(() => {
    if (canvas.current) paint(canvas.current, scenery, frames[shown] ?? []);
  }, [frames, shown]);
  return (
    <div>
      <canvas ref={canvas} role="img" aria-label={name} />
      <p class="muted">
        {shown < frames.length - 1 ? `Step ${shown}` : `Ended at step ${shown}: ${ending ?? 'time was up'}`}
      </p>
    </div>
  );
}

interface PairProps {
  run: string;
  /** Of the rating to be, so that sending it twice counts once. */
  id: string;
  round: Round;
  pair: [string, string];
  speed: string;
  onRated(winner: Rating['winner']): void;
}

function Pair({ run, id, round, pair: [left, right], speed, onRated }: PairProps) {
  const clips = {
    left: useApi<Clip[]>('control/clips', { run, id: left }),
    right: useApi<Clip[]>('control/clips', { run, id: right }),
  };
  const [marks, setMarks] = useState<Record<'left' | 'right', Marks>>({ left: {}, right: {} });
  const [comments, setComments] = useState<NonNullable<Rating['comments']>>({});
  const [place, setPlace] = useState(0);
  const [isPlaying, setPlaying] = useState(() => !matchMedia('(prefers-reduced-motion: reduce)').matches);
  const [isSeen, setSeen] = useState(false);
  const sending = useSending();
  const isLoaded = Boolean(clips.left.data && clips.right.data);
  const last = Math.max(1, ...SIDES.flatMap((side) => clips[side].data ?? []).map(({ frames }) => frames.length)) - 1;

  useEffect(() => {
    if (!isPlaying || !isLoaded) return;
    const timer = setInterval(
      () => setPlace((shown) => Math.min(shown + 1, last)),
      (1000 * round.stepSeconds) / Number(speed),
    );
    return () => clearInterval(timer);
  }, [isPlaying, isLoaded, speed]);

  useEffect(() => {
    const timer = isLoaded ? setTimeout(() => setSeen(true), UNSEEN_MS) : undefined;
    return () => clearTimeout(timer);
  }, [isLoaded]);

  const hasEnded = isLoaded && place >= last;
  function playOrPause(): void {
    if (hasEnded) setPlace(0);
    setPlaying(hasEnded || !isPlaying);
  }

  function rate(winner: Rating['winner']): void {
    const marked = (side: 'left' | 'right', mark: string): string[] =>
      round.aspects.filter((aspect) => marks[side][aspect] === mark);
    const tags = Object.fromEntries(
      SIDES.map((side) => [side, { good: marked(side, 'good'), bad: marked(side, 'bad') }]),
    );
    const rating = { run, id, left, right, winner, tags, comments };
    sending.attempt(() => send('POST', 'control/rating', rating).then(() => onRated(winner)));
  }
  const error = sending.error ?? clips.left.error ?? clips.right.error;
  return (
    <>
      {error && <Notice tone="bad">{error}</Notice>}
      <div class="clips">
        {SIDES.map((side) => (
          <div key={side} class="side">
            <h3>{side === 'left' ? 'Left' : 'Right'}</h3>
            <div class="starts">
              {clips[side].data?.map((clip, start) => (
                <Screen key={start} clip={clip} place={place} name={`Start ${start + 1}, ${side}`} />
              )) ?? <Loading />}
            </div>
            {round.aspects.map((aspect) => (
              <div class="heading-row" key={aspect}>
                <span>{aspect}</span>
                <Segmented
                  label={`${aspect}, ${side}`}
                  value={marks[side][aspect] ?? ''}
                  choices={MARKS}
                  onChange={(mark) => setMarks((old) => ({ ...old, [side]: { ...old[side], [aspect]: mark } }))}
                />
              </div>
            ))}
            <textarea
              aria-label={`Comment, ${side}`}
              placeholder="What should change? The reward's writer reads this."
              rows={2}
              maxLength={COMMENT_CHARACTERS}
              value={comments[side] ?? ''}
              onInput={({ currentTarget: { value } }) => setComments((old) => ({ ...old, [side]: value || undefined }))}
            />
          </div>
        ))}
      </div>
      <div class="stepper">
        <button type="button" class="quiet" onClick={playOrPause}>
          {hasEnded ? 'Replay' : isPlaying ? 'Pause' : 'Play'}
        </button>
        <Slider label="Frame" place={place} last={last} onMove={setPlace} />
      </div>
      <div class="verdicts">
        {VERDICTS.map(([winner, label]) => (
          <button type="button" key={winner} disabled={!isSeen || sending.isBusy} onClick={() => rate(winner)}>
            {label}
          </button>
        ))}
      </div>
    </>
  );
}

const newTicket = (): string => `${Date.now()}-${Math.random().toString(36).slice(2)}`;

interface Asked {
  ticket: string;
  round: Round;
  pair: [string, string];
}

type Given = Asked & { winner: Rating['winner'] };

function LastRating({ run, given: { ticket, winner }, onUndone }: { run: string; given: Given; onUndone(): void }) {
  const { error, attempt } = useSending();
  const undo = (): void => attempt(() => send('DELETE', 'control/rating', { run, id: ticket }).then(onUndone));
  return (
    <p class="muted last-rating" role="status">
      Your last verdict: {VERDICTS.find(([verdict]) => verdict === winner)?.[1].toLowerCase()}.{' '}
      {error ? (
        <strong class="bad">{error}</strong>
      ) : (
        <button type="button" onClick={undo}>
          Undo
        </button>
      )}
    </p>
  );
}

/** Nothing, unless the run has asked for ratings. */
export function Rater({ run }: { run: string }) {
  const [ticket, setTicket] = useState(newTicket);
  const [given, setGiven] = useState<Given>();
  const [speed, setSpeed] = useState('4');
  const { data, error } = useApi<Question>('control/question', { run, ticket }, { everyMs: POLL_MS });
  // The round may close while a pair is being watched, which must not take that away.
  const asked = useRef<Asked>(undefined);
  if (asked.current?.ticket !== ticket && data?.round && data.pair)
    asked.current = { ticket, round: data.round, pair: data.pair };
  const shown = asked.current?.ticket === ticket ? asked.current : undefined;
  function askAgain(again: Asked): void {
    asked.current = again;
    setTicket(again.ticket);
    setGiven(undefined);
  }
  if (!shown) {
    if (error) return <Notice tone="bad">{error}</Notice>;
    return data?.round ? <Notice tone="good">This generation has all its ratings.</Notice> : null;
  }
  const { round, pair } = shown;
  const [summary, ...rest] = round.task.split('\n\n');
  return (
    <section class="card padded stack" aria-label="Rating">
      <div class="heading-row">
        <h2>
          Which is better?{' '}
          <small>
            {data?.round
              ? `Generation ${data.round.generation}: ${data.done} of ${data.round.wanted} rated`
              : 'This will count if another generation follows'}
          </small>
        </h2>
        <Segmented label="Speed" value={speed} choices={SPEEDS} onChange={setSpeed} />
      </div>
      <p class="muted">{summary}</p>
      {rest.length > 0 && (
        <details>
          <summary>More about the task</summary>
          <pre>{rest.join('\n\n')}</pre>
        </details>
      )}
      {given && <LastRating key={given.ticket} run={run} given={given} onUndone={() => askAgain(given)} />}
      <Pair
        key={ticket}
        id={ticket}
        run={run}
        round={round}
        pair={pair}
        speed={speed}
        onRated={(winner) => {
          setGiven({ ...shown, winner });
          setTicket(newTicket());
        }}
      />
    </section>
  );
}
