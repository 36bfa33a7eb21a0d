// Approves, promotes or rolls back a version, after saying what that will do.
import { useState } from 'preact/hooks';
import { BASE, FATES, fingerprintOf } from '../../src/memory/versions/types.js';
import type { Version, VersionAction } from '../../src/server/dashboard/api.js';
import { Dialog } from '../lib/dialog.js';
import { send } from '../lib/server.js';

/** The scope that is shown, and what to call once it has been changed. */
export interface Place {
  memory: string;
  scope: string;
  onChanged(): void;
}

interface Offer {
  action: VersionAction;
  label: string;
  effect: string;
  /** The state that it was offered in. The server refuses it in any other. */
  seen: { status: Version['status']; live: string };
}

const canServe = (version: Version): boolean => version.id === BASE || fingerprintOf(version) !== undefined;

function offersFor(version: Version, versions: readonly Version[]): Offer[] {
  const { id, status, fate, awaitsApproval } = version;
  const live = versions.find((other) => other.status === 'live')?.id ?? BASE;
  const tested = versions.filter((other) => other !== version && ['candidate', 'canary'].includes(other.status));
  const dropped = tested.map((other) => ` ${other.id} is under test, and will be rejected.`).join('');
  const offer = (action: VersionAction, label: string, effect: string): Offer => ({
    action,
    label,
    effect,
    seen: { status, live },
  });
  const gate =
    status === 'rejected' && fate
      ? ` It was rejected because ${FATES[fate]}.`
      : status === 'retired'
        ? ''
        : ' The gate has not passed it.';
  const promote = offer(
    'promote',
    'Promote',
    `${id} takes all new conversations at once, and ${live} retires.${gate}${dropped}`,
  );
  const promotion = canServe(version) ? [promote] : [];
  switch (status) {
    case 'candidate': {
      const approve = offer(
        'approve',
        'Approve',
        `${id} starts its canary on a share of the traffic, and the gate then promotes or rejects it.`,
      );
      const reject = offer('rollBack', 'Reject', `${id} is rejected, and no user sees it.`);
      return awaitsApproval ? [approve, promote, reject] : [reject];
    }
    case 'canary':
      return [promote, offer('rollBack', 'Roll back', `${id} is rejected, and ${live} takes all the traffic again.`)];
    case 'live':
      return id === BASE
        ? []
        : [
            offer(
              'rollBack',
              'Roll back',
              `${id} is rejected, and the last version that served takes its place.${dropped}`,
            ),
          ];
    case 'retired':
      return live === BASE || !canServe(version)
        ? promotion
        : [offer('rollBack', 'Go back to', `${id} serves again, and ${live} is rejected.${dropped}`)];
    case 'rejected':
      return promotion;
  }
}

export function VersionActions({ version, versions, place }: { version: Version; versions: Version[]; place: Place }) {
  const { memory, scope, onChanged } = place;
  const { id } = version;
  const [asked, setAsked] = useState<Offer>();
  return (
    <div>
      <div class="actions">
        {offersFor(version, versions).map((offer) => (
          <button
            key={offer.label}
            type="button"
            class={offer.action === 'approve' ? 'primary' : undefined}
            onClick={() => setAsked(offer)}
          >
            {offer.label} {id}
          </button>
        ))}
      </div>
      {asked && (
        <Dialog
          title={`${asked.label} ${id}?`}
          confirm={`Yes, ${asked.label.toLowerCase()} ${id}`}
          isDangerous={asked.action === 'rollBack'}
          onConfirm={() =>
            send('POST', 'live/version', { memory, scope, id, action: asked.action, ...asked.seen }).finally(onChanged)
          }
          onClose={() => setAsked(undefined)}
        >
          <p>{asked.effect}</p>
          <p class="muted">
            This changes what the users of the scope <q>{scope}</q> are served.
          </p>
        </Dialog>
      )}
    </div>
  );
}
