import { after } from 'next/server';
import { InputError } from 'seasoned/memory';
import { z } from 'zod';
import { getMemory, scope } from '../../memory';

const body = z.object({ id: z.string(), helpful: z.boolean() });

export async function POST(request: Request): Promise<Response> {
  const { data } = body.safeParse(await request.json().catch(() => null));
  if (!data) return Response.json({ error: 'Send { id, helpful }.' }, { status: 400 });
  const memory = await getMemory();
  try {
    await memory.reward(data.id, Number(data.helpful), { scope });
  } catch (error) {
    if (error instanceof InputError) return Response.json({ error: error.message }, { status: 400 });
    throw error;
  }
  // The lesson is written in the background, and the platform must not freeze this instance before it is.
  after(() => memory.flush());
  return new Response(null, { status: 204 });
}
