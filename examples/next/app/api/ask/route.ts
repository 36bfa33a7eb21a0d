import { z } from 'zod';
import { agent } from '../../agent';
import { getMemory, scope } from '../../memory';

const body = z.object({ question: z.string().trim().min(1).max(4000) });

export async function POST(request: Request): Promise<Response> {
  const { data } = body.safeParse(await request.json().catch(() => null));
  if (!data) return Response.json({ error: 'Send { question }, in at most 4,000 characters.' }, { status: 400 });
  const memory = await getMemory();
  const { id, text } = await memory.recall(data.question, { scope });
  const answer = await agent(`${data.question}\n\n${text}`);
  await memory.record(id, { scope, transcript: answer });
  return Response.json({ id, answer });
}
