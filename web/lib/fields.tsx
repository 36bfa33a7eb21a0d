// The form controls that the pages share.
import { useEffect, useRef, useState } from 'preact/hooks';

const TYPING_MS = 250;

interface Field {
  label: string;
  value: string | undefined;
  onChange(value: string): void;
}

type Choices = readonly (readonly [value: string, label: string])[];

export function Select({ label, value = '', onChange, choices }: Field & { choices: Choices }) {
  return (
    <label class="field">
      <span>{label}</span>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
        {!choices.some(([choice]) => choice === value) && (
          <option value={value} disabled>
            {value || 'Choose one'}
          </option>
        )}
        {choices.map(([choice, text]) => (
          <option key={choice} value={choice}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

export function RunSelect({ runs, ...field }: Omit<Field, 'label'> & { runs: readonly { id: string }[] }) {
  return <Select label="Run" choices={runs.map(({ id }) => [id, id])} {...field} />;
}

/** Picks a place from 0 to `last`. */
export function Slider(props: { label: string; place: number; last: number; onMove(place: number): void }) {
  const { label, place, last, onMove } = props;
  return (
    <input
      type="range"
      aria-label={label}
      min={0}
      max={last}
      value={place}
      onInput={(event) => onMove(event.currentTarget.valueAsNumber)}
    />
  );
}

export function Segmented({ label, value, onChange, choices }: Field & { choices: Choices }) {
  return (
    <fieldset class="segmented" aria-label={label}>
      {choices.map(([choice, text]) => (
        <label key={choice}>
          <input type="radio" name={label} checked={choice === value} onChange={() => onChange(choice)} />
          {text}
        </label>
      ))}
    </fieldset>
  );
}

/** Reports what was typed once the typing pauses. */
export function Typed({ label, value = '', onChange, type, hint }: Field & { type: 'text' | 'number'; hint?: string }) {
  const [typed, setTyped] = useState(value);
  const timer = useRef<number | undefined>(undefined);
  useEffect(() => setTyped(value), [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  function onInput({ currentTarget: { value: text } }: { currentTarget: HTMLInputElement }): void {
    setTyped(text);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => onChange(text), TYPING_MS);
  }
  const kind = type === 'number' ? { type, step: 'any' } : { type };
  return (
    <label class={`field ${type}`}>
      <span>{label}</span>
      <input {...kind} value={typed} placeholder={hint} onInput={onInput} />
    </label>
  );
}
