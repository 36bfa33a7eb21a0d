// Edits or forgets an entry. Each change names the lesson that was on the screen, and is refused if that has changed.
import { useState } from 'preact/hooks';
import type { Entry } from '../../src/memory/types.js';
import type { MemoryPage } from '../../src/server/dashboard/api.js';
import { Said } from '../episodes/transcript.js';
import { Dialog } from '../lib/dialog.js';
import { get, send } from '../lib/server.js';

interface ActionProps {
  memory: string;
  entry: Entry;
  onChanged(): void;
}

type DialogProps = ActionProps & { onClose(): void };

/** `seen` is the lesson as the dialog opened with it, or as it stood when a change was last refused. */
function useChange({ memory, entry: { scope, id, lesson }, onChanged }: ActionProps) {
  const [seen, setSeen] = useState(lesson);
  const change = (method: 'PATCH' | 'DELETE', body: object): Promise<void> =>
    send(method, 'memory/entry', { memory, scope, id, ...body }).then(onChanged, async (error) => {
      const { entries } = await get<MemoryPage>('memory/entries', { memory, scope, id });
      setSeen(entries[0]?.lesson ?? seen);
      throw error;
    });
  return { seen, change };
}

function EditDialog(props: DialogProps) {
  const { seen, change } = useChange(props);
  const [opened] = useState(seen);
  const [lesson, setLesson] = useState(seen);
  return (
    <Dialog
      title="Edit the lesson"
      confirm={seen === opened ? 'Save' : 'Replace it with mine'}
      onConfirm={() => change('PATCH', { lesson, replaces: seen })}
      onClose={props.onClose}
    >
      <textarea
        aria-label="Lesson"
        rows={8}
        required
        value={lesson}
        onInput={(event) => setLesson(event.currentTarget.value)}
      />
      <p class="muted">
        It keeps its utility and its history. Any email, phone number, card or key that you add is redacted.
      </p>
      {seen !== opened && <Said by="It now reads" kind="guidance" text={seen} />}
    </Dialog>
  );
}

function ForgetDialog(props: DialogProps) {
  const { seen, change } = useChange(props);
  return (
    <Dialog
      title="Forget this entry?"
      confirm="Forget for good"
      isDangerous
      onConfirm={() => change('DELETE', { quoted: seen })}
      onClose={props.onClose}
    >
      <Said by="For tasks like" kind="user" text={props.entry.intent} />
      <Said by="Lesson" kind="guidance" text={seen} />
      <p>Its text and history are erased from the store. This cannot be undone.</p>
    </Dialog>
  );
}

export function EntryActions(props: ActionProps) {
  const [action, setAction] = useState<'edit' | 'forget'>();
  const onClose = (): void => setAction(undefined);
  return (
    <div>
      <div class="actions">
        <button type="button" onClick={() => setAction('edit')}>
          Edit
        </button>
        <button type="button" onClick={() => setAction('forget')}>
          Forget
        </button>
      </div>
      {action === 'edit' && <EditDialog {...props} onClose={onClose} />}
      {action === 'forget' && <ForgetDialog {...props} onClose={onClose} />}
    </div>
  );
}
