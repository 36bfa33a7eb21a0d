// Shows an episode's messages, guidance, tool results and rehearsals.
import type { ComponentChildren } from 'preact';
import type { Episode, Rehearsal } from '../../src/core/episode.js';
import type { Message, ToolCall } from '../../src/core/model.js';
import { Badge, Imagined } from '../lib/elements.js';
import { asText, signed } from '../lib/words.js';
import { type Turn, turnsOf } from './turns.js';

const LONG_CHARACTERS = 700;
const SPEAKERS = { system: 'System', user: 'User', assistant: 'Model', tool: 'Tool' };
const REHEARSALS = { candidate: 'Considers', result: 'Predicts', assessment: 'Assesses', summary: 'Sums up' };

const callText = (call: ToolCall): string => `${call.name}(${asText(call.arguments)})`;

/** Long text opens on demand. */
export function Text({ text }: { text: string }) {
  if (text.length <= LONG_CHARACTERS) return <div class="words">{text}</div>;
  return (
    <details class="long">
      <summary>
        <span class="words opening">{text.slice(0, LONG_CHARACTERS / 2)}…</span>
        <span class="link">{text.length.toLocaleString('en-US')} characters</span>
      </summary>
      <div class="words">{text}</div>
    </details>
  );
}

export function Said(props: { by: ComponentChildren; kind: string; text?: string; children?: ComponentChildren }) {
  return (
    <div class={`said ${props.kind}`}>
      <div class="speaker">{props.by}</div>
      {props.text !== undefined && <Text text={props.text} />}
      {props.children}
    </div>
  );
}

export function Words({ content, toolCalls = [] }: Pick<Message, 'content' | 'toolCalls'>) {
  if (content === '' && toolCalls.length === 0) return <div class="muted">(nothing)</div>;
  return (
    <>
      {content !== '' && <Text text={content} />}
      {toolCalls.map((call, place) => (
        <div key={place} class="call">
          <Text text={callText(call)} />
        </div>
      ))}
    </>
  );
}

export function MessageView({ message, isCutOff }: { message: Message; isCutOff?: boolean }) {
  const { role, name, imagined } = message;
  const by = (
    <>
      {name && role === 'tool' ? `Result of ${name}` : SPEAKERS[role]} {imagined && <Imagined />}{' '}
      {isCutOff && <Badge tone="warning">cut off</Badge>}
    </>
  );
  return (
    <Said by={by} kind={imagined ? `${role} imagined` : role}>
      <Words {...message} />
    </Said>
  );
}

function RehearsalView({ rehearsal }: { rehearsal: Rehearsal }) {
  const { role, text, toolCalls, answers, result, observed, advantage } = rehearsal;
  const answered = answers?.at(-1);
  const content = result === undefined ? text : asText(result);
  return (
    <div class="rehearsal">
      <div class="speaker">
        {REHEARSALS[role]} {answered && <span class="call">{callText(answered)}</span>}
        {advantage !== undefined && <span class="aside">advantage {signed(advantage)}</span>}
      </div>
      <Words content={content} toolCalls={toolCalls} />
      {observed !== undefined && (
        <div class="observed">
          {observed === content ? <Badge tone="good">came true</Badge> : <Badge tone="warning">really was</Badge>}
          {observed !== content && <Text text={observed} />}
        </div>
      )}
    </div>
  );
}

function TurnView({ turn }: { turn: Turn }) {
  switch (turn.kind) {
    case 'message':
      return <MessageView {...turn} />;
    case 'guidance':
      return <Guidance text={turn.text} />;
    case 'tool': {
      const { name, output, error, imagined } = turn.use;
      return <MessageView message={{ role: 'tool', name, imagined, content: error ?? asText(output) }} />;
    }
    case 'rehearsals':
      return (
        <Said by={[<Imagined key="mark" />, ' Rehearsal: none of this happened']} kind="imagined">
          {turn.rehearsals.map((rehearsal, place) => (
            <RehearsalView key={place} rehearsal={rehearsal} />
          ))}
        </Said>
      );
  }
}

export function Guidance({ text }: { text: string }) {
  return <Said by="Added to the prompt" kind="guidance" text={text} />;
}

export function Transcript({ episode }: { episode: Episode }) {
  return (
    <div class="transcript">
      {turnsOf(episode).map((turn, place) => (
        <TurnView key={place} turn={turn} />
      ))}
    </div>
  );
}
