package database

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// firstUserOID is beyond all that initdb makes.
const firstUserOID = "16384"

// ownedObjects lists, schemas first, each object's kind as ALTER calls it, its name, its owner, and whether this session may act as that.
// It leaves out what follows another's owner, and the parts of extensions. The owner of a function in C could crash the server with it.
const ownedObjects = `WITH objects (class, id, owner, kind) AS (
	SELECT tableoid, oid, nspowner, 'SCHEMA' FROM pg_namespace WHERE nspname !~ '^pg_'
	UNION ALL SELECT tableoid, oid, relowner, 'TABLE' FROM pg_class c WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND relpersistence <> 't'
		AND NOT (relkind = 'S' AND EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'a'))
	UNION ALL SELECT tableoid, oid, typowner, 'TYPE' FROM pg_type
	UNION ALL SELECT tableoid, oid, proowner, 'ROUTINE' FROM pg_proc WHERE prokind = 'a' OR prolang IN (SELECT oid FROM pg_language WHERE lanpltrusted)
	UNION ALL SELECT tableoid, oid, collowner, 'COLLATION' FROM pg_collation
	UNION ALL SELECT tableoid, oid, conowner, 'CONVERSION' FROM pg_conversion
	UNION ALL SELECT tableoid, oid, oprowner, 'OPERATOR' FROM pg_operator
	UNION ALL SELECT tableoid, oid, opcowner, 'OPERATOR CLASS' FROM pg_opclass
	UNION ALL SELECT tableoid, oid, opfowner, 'OPERATOR FAMILY' FROM pg_opfamily
	UNION ALL SELECT tableoid, oid, dictowner, 'TEXT SEARCH DICTIONARY' FROM pg_ts_dict
	UNION ALL SELECT tableoid, oid, cfgowner, 'TEXT SEARCH CONFIGURATION' FROM pg_ts_config
	UNION ALL SELECT tableoid, oid, stxowner, 'STATISTICS' FROM pg_statistic_ext
	UNION ALL SELECT 'pg_largeobject'::regclass::oid, oid, lomowner, 'LARGE OBJECT' FROM pg_largeobject_metadata)
SELECT kind, (pg_identify_object(class, id, 0)).identity, pg_get_userbyid(owner), pg_has_role(owner, 'USAGE') FROM objects
WHERE (id >= ` + firstUserOID + ` OR kind = 'LARGE OBJECT' OR kind = 'SCHEMA' AND id = to_regnamespace('public') AND pg_has_role(owner, 'USAGE'))
	AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = class AND objid = id AND objsubid = 0 AND (deptype = 'e' OR deptype = 'i'
		-- Before version 17, a multirange does not follow its range.
		AND NOT (kind = 'TYPE' AND id IN (SELECT oid FROM pg_type WHERE typtype = 'm') AND current_setting('server_version_num')::int < 170000)))
ORDER BY kind <> 'SCHEMA', id`

// handOverBatch keeps a transaction's locks within the server's table of them.
const handOverBatch = 50

// handOver gives the role all that is in its new database. REASSIGN OWNED would also give it the owners' databases, the template too.
func (d *held) handOver(ctx context.Context, template string) error {
	c, err := d.admin.in(d.name).open(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	objects, err := c.rows(ctx, ownedObjects)
	if err != nil {
		return err
	}
	name := identifier(d.name)
	statements := []string{"GRANT CREATE ON DATABASE " + name + " TO " + name}
	for _, object := range objects {
		kind, identity, owner, may := object[0], object[1], object[2], object[3] == "t"
		if !may {
			return sandbox.Refused.At("database.template", "%s in the template %s belongs to %s, so its copy cannot be handed over; the operator must give it another owner, or run: GRANT %s TO %s",
				identity, template, owner, identifier(owner), identifier(d.admin["user"]))
		}
		statements = append(statements, "ALTER "+kind+" "+identity+" OWNER TO "+name)
	}
	for batch := range slices.Chunk(statements, handOverBatch) {
		if err := c.exec(ctx, batch...); err != nil {
			return err
		}
	}
	return nil
}
