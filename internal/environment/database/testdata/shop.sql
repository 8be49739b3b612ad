-- One of each thing that pg_dump writes in a way of its own, or that has an owner.
CREATE EXTENSION citext;
CREATE SCHEMA "odd; 'schema'";
CREATE TYPE mood AS ENUM ('it''s; fine', 'sad');
CREATE TYPE pair AS (a int, b text);
CREATE TYPE span AS RANGE (subtype = float8);
CREATE DOMAIN price AS numeric CHECK (VALUE >= 0);
CREATE COLLATION bytes FROM "C";
CREATE SEQUENCE tickets;
CREATE TABLE products (id serial PRIMARY KEY, name citext, note text, cost price, owner text, "end" int);
CREATE TABLE "odd; 'schema'"."a ""b"" c" (id int GENERATED ALWAYS AS IDENTITY, data bytea);
CREATE TABLE events (day int) PARTITION BY RANGE (day);
CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE VIEW cheap AS SELECT name FROM products WHERE cost < 5;
CREATE MATERIALIZED VIEW totals AS SELECT count(*) FROM products;
CREATE STATISTICS together ON name, note FROM products;
CREATE FUNCTION shout(t text) RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $body$
BEGIN
  -- $$ and ' and ; end nothing here
  RETURN upper(t) || $$;$$;
END
$body$;
CREATE FUNCTION sign_of(n int) RETURNS int LANGUAGE sql BEGIN ATOMIC
  SELECT p."end" AS "end" FROM products p;
  SELECT CASE WHEN n < 0 THEN -1 ELSE 1 END;
END;
CREATE PROCEDURE rest() LANGUAGE sql AS 'SELECT 1; SELECT 2';
CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq);
CREATE TEXT SEARCH DICTIONARY words (template = simple);
CREATE TEXT SEARCH CONFIGURATION search (copy = simple);
CREATE RULE twice AS ON DELETE TO products DO ALSO (INSERT INTO events VALUES (1); INSERT INTO events VALUES (2));
COMMENT ON TABLE products IS 'a \ and a ;
\connect other
on lines of their own';
INSERT INTO products (name, note, cost) VALUES
  ('Kettle', E'tab\tline\n\\.\nback\\slash; GRANT', 20), ('Théière', NULL, 3), ('\.', repeat('long ', 40000), 1);
INSERT INTO "odd; 'schema'"."a ""b"" c" (data) VALUES ('\x00ff');
INSERT INTO events VALUES (3);
SELECT lo_from_bytea(4242, 'large');
GRANT SELECT ON products TO reader;
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;
