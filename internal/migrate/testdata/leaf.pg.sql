-- PostgreSQL database dump
\restrict abc
SET standard_conforming_strings = on;
COPY public.leaf_alloc (biz_tag, max_id, step, description) FROM stdin;
orders	1234567	2000	Orders, "web" | app
\.
INSERT INTO public.leaf_alloc VALUES ('用户', 9007199254740993, 500, NULL, 'a\');
-- PostgreSQL database dump complete
