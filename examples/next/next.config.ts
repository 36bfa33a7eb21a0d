import type { NextConfig } from 'next';

// Nothing here is for Seasoned. Next's image library is a native module, and this app has no images.
export default {
  output: 'standalone',
  images: { unoptimized: true },
  outputFileTracingExcludes: { '*': ['node_modules/sharp/**', 'node_modules/@img/**'] },
} satisfies NextConfig;
