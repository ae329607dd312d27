-- A store as format 1 wrote it. Never change this file: every release must open it.
BEGIN TRANSACTION;
CREATE TABLE likemind_entities (
	kind TEXT NOT NULL,
	id TEXT NOT NULL,
	attributes TEXT,
	in_stock BOOLEAN,
	position BIGINT NOT NULL,
	PRIMARY KEY (kind, id)
);
INSERT INTO "likemind_entities" VALUES('item','b','{"title": "Kite"}',0,5);
CREATE TABLE likemind_erasures (
	digest TEXT NOT NULL,
	time BIGINT NOT NULL,
	position BIGINT NOT NULL,
	PRIMARY KEY (digest)
);
INSERT INTO "likemind_erasures" VALUES('283bb9deef02e6843abfb538efa1eca7',1798878753295941,6);
CREATE TABLE likemind_events (
	position INTEGER NOT NULL,
	id TEXT NOT NULL,
	user_id TEXT NOT NULL,
	item_id TEXT NOT NULL,
	type TEXT NOT NULL,
	rating DOUBLE,
	quantity DOUBLE,
	time BIGINT,
	basket TEXT,
	context TEXT,
	fold INTEGER,
	PRIMARY KEY (position)
);
INSERT INTO "likemind_events" VALUES(1,'1f1af10133bf-0','u1','a','rating',4.0,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "likemind_events" VALUES(4,'e1','u2','b','purchase',NULL,2.0,1700000000000000,'order-1','{"device": "phone"}',NULL);
CREATE TABLE likemind_state (
	identity TEXT NOT NULL,
	position BIGINT NOT NULL,
	options TEXT NOT NULL,
	PRIMARY KEY (identity)
);
INSERT INTO "likemind_state" VALUES('e519206297cba832',6,'{"implied types": ["rating"], "scale": [1.0, 5.0]}');
CREATE TABLE likemind_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT likemind_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "likemind_version" VALUES('1');
CREATE UNIQUE INDEX likemind_events_by_id ON likemind_events (id);
CREATE INDEX likemind_events_by_user ON likemind_events (user_id, position);
CREATE INDEX likemind_entities_by_position ON likemind_entities (position);
CREATE INDEX likemind_erasures_by_position ON likemind_erasures (position);
COMMIT;
