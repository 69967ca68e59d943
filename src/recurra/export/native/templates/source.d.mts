/** A URL, in Node also a path; bytes; a `Response` or `Blob`; or a compiled `WebAssembly.Module`. */
export type Source = string | object;
