// A scope's versions, and the evidence on one of them.
import { isExample } from '../../src/core/instructions.js';
import { counted, percent } from '../../src/core/text.js';
import { BASE, FATES } from '../../src/memory/versions/types.js';
import type { Version } from '../../src/server/dashboard/api.js';
import { Changes, Source } from '../evolution/code.js';
import { Badge, Missing, Notice, ScoreText, Scroller, type Tone } from '../lib/elements.js';
import { Segmented } from '../lib/fields.js';
import { chosenBy, type Route } from '../lib/route.js';
import { capitalised, compact, dateAndTime, fixed } from '../lib/words.js';
import { type Place, VersionActions } from './version-actions.js';

const TONES: Record<Version['status'], Tone> = {
  candidate: 'warning',
  canary: 'guidance',
  live: 'good',
  retired: 'plain',
  rejected: 'bad',
};

const Status = ({ status }: Version) => <Badge tone={TONES[status]}>{status}</Badge>;

function fateOf({ id, status, fate, awaitsApproval }: Version): string {
  if (status === 'candidate') return awaitsApproval ? 'It waits for your approval' : 'It is being trained';
  if (status === 'canary') return 'It is being tested';
  if (status === 'retired') return fate ? `It served because ${FATES[fate]}` : 'Another has taken its place';
  return fate ? capitalised(FATES[fate]) : id === BASE ? 'The model as it was given' : '';
}

function trainingOf({ trainedOn }: Version): string | undefined {
  if (!trainedOn) return undefined;
  const { corrections, rewarded, inferred, unrated, units } = trainedOn;
  const counts = [
    corrections > 0 && counted(corrections, 'correction'),
    rewarded > 0 && counted(rewarded, 'rewarded reply', 'rewarded replies'),
    inferred > 0 && `${counted(inferred, 'answer')} that the memory worked out`,
    unrated > 0 && counted(unrated, 'unrated reply', 'unrated replies'),
  ];
  const left =
    trainedOn.private > 0 ? ` ${counted(trainedOn.private, 'example')} had private text, and did not count.` : '';
  return `${counts.filter(Boolean).join(', ') || 'No examples'}, from ${counted(units, 'unit')}.${left}`;
}

function offlineOf({ offline, parent }: Version): string | undefined {
  if (!offline) return undefined;
  const { candidate, live, gain, taken } = offline;
  const sure = taken === undefined ? '' : ` It was sure of ${percent(taken)} of the requests.`;
  if (!gain) return `No later reply could be judged.${sure}`;
  return `It scored ${fixed(candidate)} where ${parent} scored ${fixed(live)}, on ${counted(gain.n, 'later example')}.${sure}`;
}

function canaryOf({ canary: evidence, parent }: Version): string | undefined {
  if (!evidence) return undefined;
  const { canary, live, wealth, errorRate, margin } = evidence;
  const earned = ({ meanReward, rated, units }: typeof canary): string =>
    `${meanReward === null ? 'nothing yet' : fixed(meanReward)} (${rated} of ${counted(units, 'unit')} rated)`;
  const claim = margin > 0 ? `within ${fixed(margin)} of ${parent}` : 'better';
  return `It earned ${earned(canary)}, and ${parent} ${earned(live)}. The evidence that it is ${claim} is ${compact(wealth)}, and a promotion needs ${compact(1 / errorRate)}.`;
}

/** Undefined where they have been deleted. */
function textOf({ kind, instructions }: Version): string | undefined {
  if (kind !== 'instructions') return '';
  const lines = instructions?.rules.map((rule) =>
    isExample(rule) ? `Example: ${rule.text}\nReply: ${rule.reply}` : `Rule: ${rule.text}`,
  );
  return lines?.join('\n');
}

function Instructions({ version, parent, route }: { version: Version; parent: Version | undefined; route: Route }) {
  const [before, after] = [parent && textOf(parent), textOf(version)];
  if (after === undefined)
    return <p class="muted">It has no instructions to show: they are not yet written, or no longer kept.</p>;
  const isWhole = before === undefined || route.get('text') === 'whole';
  const views = [
    ['', `Changes from ${version.parent}`],
    ['whole', 'Whole text'],
  ] as const;
  return (
    <section class="stack instructions" aria-label="Instructions">
      <div class="heading-row">
        <h3>Instructions {before === undefined && <small>Those of {version.parent} are no longer kept</small>}</h3>
        {before !== undefined && (
          <Segmented
            label="Show"
            value={isWhole ? 'whole' : ''}
            choices={views}
            onChange={(text) => route.set({ text })}
          />
        )}
      </div>
      {isWhole ? <Source source={after} /> : <Changes before={before} after={after} />}
    </section>
  );
}

interface VersionsProps {
  versions: Version[];
  place: Place;
  route: Route;
}

function VersionView({ version, versions, place, route }: VersionsProps & { version: Version }) {
  const { id, kind, parent, createdAt, decidedAt, weights, instructions, needsReplacing } = version;
  const teacher = weights?.student?.teacher;
  const facts = {
    Fate: `${fateOf(version)}.${decidedAt ? ` Last changed on ${dateAndTime(decidedAt)}.` : ''}`,
    Made: parent && `From ${parent}, on ${dateAndTime(createdAt)}.`,
    Model: teacher ? `${weights?.model}, as the student of ${teacher}` : (weights ?? instructions)?.model,
    'Learnt from': trainingOf(version),
    Offline: offlineOf(version),
    Canary: canaryOf(version),
  };
  return (
    <section class="card padded stack" aria-label="Version">
      <div class="heading-row">
        <h2>
          {id} <Status {...version} />
        </h2>
        <VersionActions key={id} version={version} versions={versions} place={place} />
      </div>
      {needsReplacing && (
        <Notice tone="warning">It was trained on a unit that has been forgotten. The next round replaces it.</Notice>
      )}
      <dl class="facts">
        {Object.entries(facts).flatMap(([name, fact]) =>
          fact ? [<dt key={name}>{name}</dt>, <dd key={`${name} is`}>{fact}</dd>] : [],
        )}
      </dl>
      {kind === 'instructions' && (
        <Instructions version={version} parent={versions.find((other) => other.id === parent)} route={route} />
      )}
    </section>
  );
}

export function Versions(props: VersionsProps) {
  const { route } = props;
  const newest = props.versions.toReversed();
  if (newest.length === 1) {
    return (
      <Notice>
        Only the base version has served here. <code>seasoned serve --learn</code> and <code>seasoned improve</code>{' '}
        make others.
      </Notice>
    );
  }
  const chosen = chosenBy(route, 'version', newest);
  return (
    <>
      <div class="heading-row live-title">
        <h2>Versions</h2>
      </div>
      <Scroller label="Versions" class="card versions">
        <table class="scores">
          <thead>
            <tr>
              {['Version', 'Status', 'Traffic', 'Offline gain', 'Lift in its canary', 'Fate'].map((name) => (
                <th key={name}>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {newest.map((version) => (
              <tr key={version.id}>
                <th scope="row">
                  <button
                    type="button"
                    aria-pressed={version === chosen}
                    onClick={() => route.set({ version: version.id })}
                  >
                    {version.id}
                  </button>{' '}
                  {version.id !== BASE && <small>{version.weights?.student ? 'student' : version.kind}</small>}
                </th>
                <td>
                  <Status {...version} />
                </td>
                <td>{version.share > 0 ? percent(version.share) : <span class="muted">–</span>}</td>
                <td>
                  <ScoreText score={version.offline?.gain ?? undefined} isChange />
                </td>
                <td>
                  <ScoreText score={version.lift ?? undefined} isChange />
                </td>
                <td class="muted fate">{fateOf(version)}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </Scroller>
      {chosen ? <VersionView {...props} version={chosen} /> : <Missing what="version" name={route.get('version')} />}
    </>
  );
}
