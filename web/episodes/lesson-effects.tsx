// Sets each episode that was shown a lesson against its baseline.
import { counted } from '../../src/core/text.js';
import type { EpisodeView, GuidedEpisode, Recalled } from '../../src/server/dashboard/api.js';
import { Badge, Scroller, toneOf } from '../lib/elements.js';
import { hrefOf } from '../lib/route.js';
import { fixed } from '../lib/words.js';
import { entryQuery } from '../memory/entry-browser.js';
import { Difference, type LinkTo, Reward } from './summary.js';
import { Said } from './transcript.js';

const VERDICTS: Record<string, string> = { good: 'helped', bad: 'hurt', plain: 'no difference' };

const changeOf = ({ episode: { reward }, baseline }: GuidedEpisode): number | undefined =>
  reward === null || !baseline ? undefined : reward - baseline.reward;

function Row({ guided, scale, linkTo }: { guided: GuidedEpisode; scale: number; linkTo: LinkTo }) {
  const { episode, baseline } = guided;
  const change = changeOf(guided);
  return (
    <tr>
      <th scope="row">
        <a href={linkTo(episode)}>{episode.task}</a>
      </th>
      <td>{change !== undefined && <Badge tone={toneOf(change)}>{VERDICTS[toneOf(change)]}</Badge>}</td>
      <td class="number">
        <Reward episode={episode} />
      </td>
      <td>
        {baseline && fixed(baseline.reward)} <span class="muted">{baseline?.from ?? 'nothing to compare with'}</span>
      </td>
      <td>
        <Difference value={change} scale={scale} />
      </td>
    </tr>
  );
}

/** A reflection or skill, with the episodes that it helped or hurt. */
export function LessonEffects({ lesson, linkTo }: { lesson: NonNullable<EpisodeView['lesson']>; linkTo: LinkTo }) {
  const changes = lesson.guided.flatMap((guided) => changeOf(guided) ?? []);
  const count = (tone: string): number => changes.filter((change) => toneOf(change) === tone).length;
  const scale = Math.max(0, ...changes.map(Math.abs));
  return (
    <section>
      <h2>
        What this {lesson.episode.role} did
        <small>
          Shown in {counted(lesson.guided.length, 'episode')}: it helped {count('good')} and hurt {count('bad')}
        </small>
      </h2>
      <Scroller label={`Episodes that were shown this ${lesson.episode.role}`} class="card effects">
        <table>
          <thead>
            <tr>
              <th>Task</th>
              <th>Effect</th>
              <th class="number">Reward</th>
              <th>Against</th>
              <th>Difference</th>
            </tr>
          </thead>
          <tbody>
            {lesson.guided.map((guided) => (
              <Row key={guided.episode.line} guided={guided} scale={scale} linkTo={linkTo} />
            ))}
          </tbody>
        </table>
      </Scroller>
    </section>
  );
}

/** The lessons that an episode was shown from the run's memory, with what came of them here and over the run. */
export function RecalledLessons({ recalled }: { recalled: Recalled }) {
  const { episode, baseline, memory, entries } = recalled;
  const change = changeOf(recalled);
  return (
    <section aria-label="What it was shown">
      <h2>What it was shown</h2>
      <div class="card padded stack">
        {baseline && change !== undefined && (
          <p>
            <Badge tone={toneOf(change)}>{VERDICTS[toneOf(change)]}</Badge> It earned <Reward episode={episode} />,
            against {fixed(baseline.reward)} for {baseline.from}.
          </p>
        )}
        {entries.length === 0 && <p class="muted">Its lesson is not in the memory that the run saved.</p>}
        {entries.map((entry) => (
          <Said key={entry.id} by="Lesson" kind="guidance" text={entry.lesson}>
            <p class="muted">
              At step {memory?.run?.step} its utility was {fixed(entry.utility)}
              {entry.outcomes > 0 &&
                ` after ${counted(entry.outcomes, 'outcome')}, where the memory expected ${fixed(entry.baseline)} without it`}
              . <a href={hrefOf('memory', { memory: memory?.id, ...entryQuery(entry) })}>Open it in the memory</a>
            </p>
          </Said>
        ))}
      </div>
    </section>
  );
}
