// Asks before a change is made, and stays open with the reason if that fails.
import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { Notice } from './elements.js';
import { useSending } from './server.js';

interface DialogProps {
  title: string;
  /** The words on the button that makes the change. */
  confirm: string;
  isDangerous?: boolean;
  onConfirm(): Promise<unknown>;
  onClose(): void;
  children: ComponentChildren;
}

/** The second half of a double click would confirm what nobody has read. */
function refuseRepeat(event: MouseEvent): void {
  if (event.detail > 1) event.preventDefault();
}

export function Dialog({ title, confirm, isDangerous, onConfirm, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const { isBusy, error, attempt } = useSending();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = (): void => dialog.current?.close();
  function submit(event: Event): void {
    event.preventDefault();
    attempt(() => onConfirm().then(close));
  }
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <form class="card stack" onSubmit={submit}>
        <h2>{title}</h2>
        {children}
        {error && <Notice tone="bad">{error}</Notice>}
        <div class="actions">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button
            type="submit"
            class={isDangerous ? 'danger' : 'primary'}
            aria-disabled={isBusy}
            onClick={refuseRepeat}
          >
            {confirm}
          </button>
        </div>
      </form>
    </dialog>
  );
}
