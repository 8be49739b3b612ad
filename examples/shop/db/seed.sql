CREATE TABLE public.products (name text PRIMARY KEY);

COPY public.products (name) FROM stdin;
Kettle
Teapot
\.
