// One entry of a memory, with its history and the episode that taught it.
import { counted } from '../../src/core/text.js';
import type { Entry, EntryOutcome } from '../../src/memory/types.js';
import type { EntryPast, MemorySource } from '../../src/server/dashboard/api.js';
import { Chart } from '../charts/chart.js';
import { type ChartData, colourAt } from '../charts/series.js';
import { MessageView, Said } from '../episodes/transcript.js';
import { Notice } from '../lib/elements.js';
import { hrefOf } from '../lib/route.js';
import { useApi } from '../lib/server.js';
import { dateAndTime, fixed } from '../lib/words.js';
import { EntryActions } from './entry-actions.js';

const HOUR_MS = 3_600_000;
const MOST_OUTCOMES = 2000;
const QUOTED_CHARACTERS = 60;

/** Outcomes that came in one burst are counted, as the clock would pile them up. */
function chartOf(all: readonly EntryOutcome[]): ChartData {
  const history = all.slice(-MOST_OUTCOMES);
  const times = history.map(({ at }) => Date.parse(at));
  const xIsDate = Math.max(...times) - Math.min(...times) > HOUR_MS;
  const points = (field: 'utility' | 'reward') =>
    history.map((outcome, place) => ({
      x: xIsDate ? Date.parse(outcome.at) : all.length - history.length + place + 1,
      y: outcome[field],
    }));
  return {
    title: 'Utility over time',
    xLabel: xIsDate ? 'Time' : 'Outcome',
    xIsDate,
    covers: [0, 1],
    series: [
      { name: 'reward', colour: colourAt(4), shape: 'marks', points: points('reward') },
      { name: 'utility', colour: colourAt(0), shape: 'line', points: points('utility') },
    ],
  };
}

/** MemRL names a recall for its episode's step and place. Other lessons are found by their words. */
function episodeLink({ source, lesson }: Entry, run: string): { href: string; text: string } {
  const [, step, place] = /^step-(\d+)-(\d+)$/.exec(source.recall ?? '') ?? [];
  if (step) return { href: hrefOf('episode', { run, step, line: Number(place) - 1 }), text: 'Open that episode' };
  const opening = [...(lesson.split('\n')[0] ?? '')].slice(0, QUOTED_CHARACTERS).join('');
  const text = `"${opening.replaceAll('"', '" "')}"`;
  return { href: hrefOf('episodes', { run, text, order: 'oldest' }), text: 'Find the episodes that wrote or used it' };
}

function Origin({ entry, source, past }: { entry: Entry; source: MemorySource; past: EntryPast | undefined }) {
  const { kind, reward, unit, recall } = entry.source;
  const link = source.run && episodeLink(entry, source.run.id);
  return (
    <section class="card stack padded" aria-label="Where it came from">
      <h3>Where it came from</h3>
      <p>
        {kind === 'added' ? 'Added directly' : 'Learnt from an episode'}
        {reward !== undefined && ` that earned ${fixed(reward)}`}, on {dateAndTime(entry.createdAt)}.{' '}
        {link && <a href={link.href}>{link.text}</a>}
      </p>
      <p class="muted">
        {Object.entries({ scope: entry.scope, unit, recall, id: entry.id })
          .flatMap(([name, value]) => (value === undefined ? [] : `${name} ${value}`))
          .join(' · ')}
      </p>
      {past?.origin && (
        <div class="transcript">
          {past.origin.messages.map((message, place) => (
            <MessageView key={place} message={message} />
          ))}
          {past.origin.feedback && <Said by="Feedback" kind="feedback" text={past.origin.feedback} />}
        </div>
      )}
    </section>
  );
}

export function EntryView({ entry, source, onChanged }: { entry: Entry; source: MemorySource; onChanged(): void }) {
  const query = { memory: source.id, scope: entry.scope, id: entry.id, recall: entry.source.recall };
  const { data: past, error } = useApi<EntryPast>('memory/entry', query, { version: entry.outcomes });
  return (
    <section class="stack" aria-label="Entry">
      <div class="card stack padded">
        <div class="entry-title">
          <h2>
            Utility {fixed(entry.utility)}
            <small>{entry.outcomes > 0 ? `after ${counted(entry.outcomes, 'outcome')}` : 'not yet tried'}</small>
          </h2>
          {!source.run && <EntryActions memory={source.id} entry={entry} onChanged={onChanged} />}
        </div>
        <Said by="For tasks like" kind="user" text={entry.intent} />
        <Said by="Lesson" kind="guidance">
          <div class="words">{entry.lesson}</div>
        </Said>
      </div>
      {error && <Notice tone="bad">{error}</Notice>}
      {past && past.history.length > 0 && (
        <Chart chart={chartOf(past.history)} note="Line: utility. Diamonds: the reward each time that it was shown" />
      )}
      <Origin entry={entry} source={source} past={past} />
    </section>
  );
}
