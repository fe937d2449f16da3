SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA strategraph;
CREATE FUNCTION strategraph.write(its_digest bytea, its_name text, expected bigint, token bigint, its_owner text, cut bigint, added jsonb, changes jsonb) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    head strategraph.sessions;
BEGIN
    IF expected = 0 THEN
        IF cut < 1 THEN RETURN 1; END IF;
        INSERT INTO strategraph.sessions (digest, name) VALUES (its_digest, its_name) ON CONFLICT DO NOTHING;
    END IF;
    SELECT * INTO head FROM strategraph.sessions WHERE digest = its_digest FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN -1; END IF;
    IF head.last_write = token THEN RETURN 0; END IF;
    IF head.last_seq <> expected THEN
        PERFORM FROM strategraph.events
            WHERE session = head.id AND seq IN (expected + 1, cut) AND write = token;
        RETURN CASE WHEN FOUND THEN 0 ELSE -1 END;
    END IF;
    IF cut IS NOT NULL THEN
        IF cut < head.first_seq OR (expected > 0 AND cut > expected) THEN RETURN head.first_seq; END IF;
        DELETE FROM strategraph.events WHERE session = head.id AND seq <= cut;
    END IF;
    INSERT INTO strategraph.events (session, seq, version, run, scope, step, type, time_ns, data, write)
        SELECT head.id, (e->>0)::bigint, (e->>1)::bigint, e->>2, e->>3, (e->>4)::bigint, e->>5, (e->>6)::bigint,
            e->>7, token
        FROM jsonb_array_elements(added) e;
    IF changes <> '[]' THEN
        DELETE FROM strategraph.scratch
            WHERE session = head.id AND key IN (SELECT c->>0 FROM jsonb_array_elements(changes) c);
        INSERT INTO strategraph.scratch (session, key, data)
            SELECT head.id, c->>0, c->>1 FROM jsonb_array_elements(changes) c WHERE c->>1 IS NOT NULL;
    END IF;
    UPDATE strategraph.sessions SET
        first_seq = coalesce(cut, first_seq),
        last_seq = greatest(expected, (added->-1->>0)::bigint),
        last_write = token,
        owner = CASE owner WHEN '' THEN its_owner ELSE owner END
    WHERE id = head.id;
    RETURN 0;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE strategraph.entries (
    id bigint NOT NULL,
    owner text NOT NULL,
    key text NOT NULL,
    data text NOT NULL
);
ALTER TABLE strategraph.entries ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME strategraph.entries_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE strategraph.events (
    id bigint NOT NULL,
    session bigint NOT NULL,
    seq bigint NOT NULL,
    version bigint NOT NULL,
    step bigint NOT NULL,
    time_ns bigint NOT NULL,
    write bigint NOT NULL,
    run text NOT NULL,
    scope text NOT NULL,
    type text NOT NULL,
    data text NOT NULL
);
ALTER TABLE strategraph.events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME strategraph.events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE strategraph.scratch (
    id bigint NOT NULL,
    session bigint NOT NULL,
    key text NOT NULL,
    data text NOT NULL
);
ALTER TABLE strategraph.scratch ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME strategraph.scratch_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE strategraph.search (
    event bigint NOT NULL,
    session bigint NOT NULL,
    seq bigint NOT NULL,
    size integer NOT NULL,
    hashes integer[] NOT NULL,
    tokens text NOT NULL
);
CREATE TABLE strategraph.search_progress (
    session bigint NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE strategraph.sessions (
    id bigint NOT NULL,
    digest bytea NOT NULL,
    name text NOT NULL,
    owner text DEFAULT ''::text NOT NULL,
    first_seq bigint DEFAULT 1 NOT NULL,
    last_seq bigint DEFAULT 0 NOT NULL,
    last_write bigint
)
WITH (fillfactor='80');
ALTER TABLE strategraph.sessions ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME strategraph.sessions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE strategraph.version (
    version integer NOT NULL
);
INSERT INTO strategraph.entries OVERRIDING SYSTEM VALUE VALUES (1, '[\"kept\", \"ann\"]', '3a83c73a', '{"type":"decision","key":"decision","content":"Walruses get tea.","files":{},"solves":null,"session":"memory","time":1798194712.7677486}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (1, 1, 1, 1, 0, 1798194712487141371, 9220637386535544391, '67bcd857', '', 'run_started', '{"strategy":"chain","graph":"26b695d79efab7a5","model":"scripted"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (2, 1, 2, 1, 0, 1798194712487164974, 9220637386535544391, '67bcd857', '', 'graph', '{"name":"chain","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"map","kind":"map","settings":["8 at once"],"parts":[{"name":"single_run","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"call_llm","kind":"model","settings":["model: scripted"]},{"name":"execute_tool","kind":"tools","settings":["in order"]},{"name":"send_tool_result","kind":"model","settings":["model: scripted"]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"call_llm","label":"always","order":null,"error":false},{"source":"call_llm","target":"execute_tool","label":"tool calls","order":null,"error":false},{"source":"call_llm","target":"finish","label":"text","order":null,"error":false},{"source":"execute_tool","target":"send_tool_result","label":"always","order":null,"error":false},{"source":"send_tool_result","target":"execute_tool","label":"tool calls","order":null,"error":false},{"source":"send_tool_result","target":"finish","label":"text","order":null,"error":false}]}]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"map","label":"always","order":null,"error":false},{"source":"map","target":"finish","label":"always","order":null,"error":false}]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (3, 1, 3, 1, 0, 1798194712487186193, 9220637386535544391, '67bcd857', '', 'tools', '{"tools":[{"name":"payer","description":"Pays.","parameters":{"additionalProperties":false,"properties":{"task":{"type":"string"}},"required":["task"],"type":"object"}}],"offered":["payer"]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (4, 1, 4, 1, 0, 1798194712494642496, 2375051855130333950, '67bcd857', '', 'step', '{"node":"start","next":"map","edge":0,"seconds":1e-05}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (5, 1, 5, 1, 0, 1798194712496732712, 1345545056830497391, '67bcd857', 'map[0]', 'scope_started', '{"history":"copy","part":0}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (6, 1, 6, 1, 0, 1798194712496952772, 2845572591755563530, '67bcd857', 'map[1]', 'scope_started', '{"history":"copy","part":0}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (7, 1, 7, 1, 0, 1798194712498620272, 877286752367365559, '67bcd857', 'map[0]', 'step', '{"node":"start","next":"call_llm","edge":0,"seconds":0.0}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (8, 1, 8, 1, 0, 1798194712500317097, 2468760084291411490, '67bcd857', 'map[1]', 'step', '{"node":"start","next":"call_llm","edge":0,"seconds":0.0}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (9, 1, 9, 1, 1, 1798194712502162218, 4731074579156337188, '67bcd857', 'map[0]', 'model_call', '{"model":"scripted","input_tokens":45,"output_tokens":20,"cached_tokens":0,"cost":null,"seconds":0.0003,"estimate":45,"last_message":1,"window":null,"estimated_usage":true}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (10, 1, 10, 1, 1, 1798194712501769304, 4731074579156337188, '67bcd857', 'map[0]', 'message', '{"id":1,"role":"user","origin":"user","content":"ann"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (11, 1, 11, 1, 1, 1798194712502166986, 4731074579156337188, '67bcd857', 'map[0]', 'message', '{"id":2,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_1","name":"payer","arguments":"{\"task\": \"ann\"}"}]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (12, 1, 12, 1, 1, 1798194712502370834, 4731074579156337188, '67bcd857', 'map[0]', 'step', '{"node":"call_llm","next":"execute_tool","edge":0,"seconds":0.00064}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (13, 1, 13, 1, 1, 1798194712505297661, 4388139216358754755, '67bcd857', 'map[1]', 'model_call', '{"model":"scripted","input_tokens":45,"output_tokens":20,"cached_tokens":0,"cost":null,"seconds":0.0001,"estimate":45,"last_message":1,"window":null,"estimated_usage":true}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (14, 1, 14, 1, 1, 1798194712505099297, 4388139216358754755, '67bcd857', 'map[1]', 'message', '{"id":1,"role":"user","origin":"user","content":"bob"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (15, 1, 15, 1, 1, 1798194712505300999, 4388139216358754755, '67bcd857', 'map[1]', 'message', '{"id":2,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_2","name":"payer","arguments":"{\"task\": \"bob\"}"}]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (16, 1, 16, 1, 1, 1798194712505370617, 4388139216358754755, '67bcd857', 'map[1]', 'step', '{"node":"call_llm","next":"execute_tool","edge":0,"seconds":0.00039}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (17, 1, 17, 1, 2, 1798194712507885218, 887739038800236137, '67bcd857', 'map[0]', 'tool_started', '{"position":0,"call_id":"call_1","name":"payer","arguments":"{\"task\": \"ann\"}"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (18, 1, 18, 1, 2, 1798194712509203672, 1468433654884981458, '67bcd857', 'map[1]', 'tool_started', '{"position":0,"call_id":"call_2","name":"payer","arguments":"{\"task\": \"bob\"}"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (19, 1, 19, 1, 0, 1798194712510084391, 8571891191002190221, '67bcd857', 'map[0]/execute_tool[0]', 'scope_started', '{"history":"fresh","agent":"payer","model":"scripted","task":"49915e0d7d4b402e3017"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (20, 1, 20, 1, 0, 1798194712510847807, 6624872143861400657, '67bcd857', 'map[1]/execute_tool[0]', 'scope_started', '{"history":"fresh","agent":"payer","model":"scripted","task":"81b637d8fcd2c6da6359"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (21, 1, 21, 1, 0, 1798194712511747599, 5465081299771528630, '67bcd857', 'map[0]/execute_tool[0]', 'graph', '{"name":"single_run","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"call_llm","kind":"model","settings":["model: scripted"]},{"name":"execute_tool","kind":"tools","settings":["in order"]},{"name":"send_tool_result","kind":"model","settings":["model: scripted"]},{"name":"approve","kind":"guard","settings":["asks about every call","when asked.arguments[''to''] == ''bob''"]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"call_llm","label":"always","order":null,"error":false},{"source":"call_llm","target":"approve","label":"tool calls","order":null,"error":false},{"source":"call_llm","target":"finish","label":"text","order":null,"error":false},{"source":"execute_tool","target":"send_tool_result","label":"always","order":null,"error":false},{"source":"send_tool_result","target":"approve","label":"tool calls","order":null,"error":false},{"source":"send_tool_result","target":"finish","label":"text","order":null,"error":false},{"source":"approve","target":"execute_tool","label":"always","order":null,"error":false}]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (22, 1, 22, 1, 0, 1798194712511765242, 5465081299771528630, '67bcd857', 'map[0]/execute_tool[0]', 'tools', '{"tools":[{"name":"pay","description":"","parameters":{"additionalProperties":false,"properties":{"to":{"type":"string"}},"required":["to"],"type":"object"}}],"offered":["pay"]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (23, 1, 23, 1, 0, 1798194712511826038, 5465081299771528630, '67bcd857', 'map[0]/execute_tool[0]', 'step', '{"node":"start","next":"call_llm","edge":0,"seconds":0.0}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (24, 1, 24, 1, 0, 1798194712512688160, 3957879320558842555, '67bcd857', 'map[1]/execute_tool[0]', 'graph', '{"name":"single_run","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"call_llm","kind":"model","settings":["model: scripted"]},{"name":"execute_tool","kind":"tools","settings":["in order"]},{"name":"send_tool_result","kind":"model","settings":["model: scripted"]},{"name":"approve","kind":"guard","settings":["asks about every call","when asked.arguments[''to''] == ''bob''"]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"call_llm","label":"always","order":null,"error":false},{"source":"call_llm","target":"approve","label":"tool calls","order":null,"error":false},{"source":"call_llm","target":"finish","label":"text","order":null,"error":false},{"source":"execute_tool","target":"send_tool_result","label":"always","order":null,"error":false},{"source":"send_tool_result","target":"approve","label":"tool calls","order":null,"error":false},{"source":"send_tool_result","target":"finish","label":"text","order":null,"error":false},{"source":"approve","target":"execute_tool","label":"always","order":null,"error":false}]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (25, 1, 25, 1, 0, 1798194712512698650, 3957879320558842555, '67bcd857', 'map[1]/execute_tool[0]', 'tools', '{"tools":[{"name":"pay","description":"","parameters":{"additionalProperties":false,"properties":{"to":{"type":"string"}},"required":["to"],"type":"object"}}],"offered":["pay"]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (26, 1, 26, 1, 0, 1798194712512732983, 3957879320558842555, '67bcd857', 'map[1]/execute_tool[0]', 'step', '{"node":"start","next":"call_llm","edge":0,"seconds":0.0}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (27, 1, 27, 1, 1, 1798194712514174223, 1875122327125608283, '67bcd857', 'map[0]/execute_tool[0]', 'model_call', '{"model":"scripted","input_tokens":44,"output_tokens":36,"cached_tokens":0,"cost":null,"seconds":0.0001,"estimate":44,"last_message":1,"window":null,"estimated_usage":true}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (28, 1, 28, 1, 1, 1798194712513916731, 1875122327125608283, '67bcd857', 'map[0]/execute_tool[0]', 'message', '{"id":1,"role":"user","origin":"user","content":"ann"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (29, 1, 29, 1, 1, 1798194712514178514, 1875122327125608283, '67bcd857', 'map[0]/execute_tool[0]', 'message', '{"id":2,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_1","name":"pay","arguments":"{\"to\": \"ann\"}"},{"id":"call_2","name":"pay","arguments":"{\"to\": \"tax\"}"}]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (30, 1, 30, 1, 1, 1798194712514204979, 1875122327125608283, '67bcd857', 'map[0]/execute_tool[0]', 'step', '{"node":"call_llm","next":"approve","edge":0,"seconds":0.00032}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (31, 1, 31, 1, 1, 1798194712515712500, 2648524695033246414, '67bcd857', 'map[1]/execute_tool[0]', 'model_call', '{"model":"scripted","input_tokens":44,"output_tokens":36,"cached_tokens":0,"cost":null,"seconds":0.0,"estimate":44,"last_message":1,"window":null,"estimated_usage":true}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (32, 1, 32, 1, 1, 1798194712515576839, 2648524695033246414, '67bcd857', 'map[1]/execute_tool[0]', 'message', '{"id":1,"role":"user","origin":"user","content":"bob"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (33, 1, 33, 1, 1, 1798194712515715599, 2648524695033246414, '67bcd857', 'map[1]/execute_tool[0]', 'message', '{"id":2,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_3","name":"pay","arguments":"{\"to\": \"bob\"}"},{"id":"call_4","name":"pay","arguments":"{\"to\": \"tax\"}"}]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (34, 1, 34, 1, 1, 1798194712515735149, 2648524695033246414, '67bcd857', 'map[1]/execute_tool[0]', 'step', '{"node":"call_llm","next":"approve","edge":0,"seconds":0.00018}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (35, 1, 35, 1, 2, 1798194712516973495, 3299690362916609058, '67bcd857', 'map[0]/execute_tool[0]', 'step', '{"node":"approve","next":"execute_tool","edge":0,"seconds":0.00019}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (36, 1, 36, 1, 3, 1798194712519177914, 8320396622060584372, '67bcd857', 'map[0]/execute_tool[0]', 'tool_started', '{"position":0,"call_id":"call_1","name":"pay"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (37, 1, 37, 1, 3, 1798194712520138741, 1075608996222677494, '67bcd857', 'map[0]/execute_tool[0]', 'tool_finished', '{"position":0,"call_id":"call_1","name":"pay","is_error":false,"seconds":0.0002}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (38, 1, 38, 1, 3, 1798194712521073103, 3101632364284509688, '67bcd857', 'map[0]/execute_tool[0]', 'tool_started', '{"position":1,"call_id":"call_2","name":"pay"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (39, 1, 39, 1, 3, 1798194712522019863, 1158053415466465248, '67bcd857', 'map[0]/execute_tool[0]', 'tool_finished', '{"position":1,"call_id":"call_2","name":"pay","is_error":false,"seconds":0.0001}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (40, 1, 40, 1, 3, 1798194712522032976, 1158053415466465248, '67bcd857', 'map[0]/execute_tool[0]', 'step', '{"node":"execute_tool","next":"send_tool_result","edge":0,"seconds":0.0029}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (41, 1, 41, 1, 4, 1798194712523188114, 6063285393591275337, '67bcd857', 'map[0]/execute_tool[0]', 'model_call', '{"model":"scripted","input_tokens":96,"output_tokens":9,"cached_tokens":0,"cost":null,"seconds":0.0,"estimate":96,"last_message":4,"window":null,"estimated_usage":true}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (42, 1, 42, 1, 4, 1798194712523057699, 6063285393591275337, '67bcd857', 'map[0]/execute_tool[0]', 'message', '{"id":3,"role":"tool","origin":"tool","content":"paid [''ann'']","tool_call_id":"call_1"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (43, 1, 43, 1, 4, 1798194712523083687, 6063285393591275337, '67bcd857', 'map[0]/execute_tool[0]', 'message', '{"id":4,"role":"tool","origin":"tool","content":"paid [''ann'', ''tax'']","tool_call_id":"call_2"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (44, 1, 44, 1, 4, 1798194712523191452, 6063285393591275337, '67bcd857', 'map[0]/execute_tool[0]', 'message', '{"id":5,"role":"assistant","origin":"model","content":"paid [''ann'', ''tax'']"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (45, 1, 45, 1, 4, 1798194712523216009, 6063285393591275337, '67bcd857', 'map[0]/execute_tool[0]', 'step', '{"node":"send_tool_result","next":"finish","edge":1,"seconds":0.00019}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (46, 1, 46, 1, 2, 1798194712524169922, 2075984827929074812, '67bcd857', 'map[0]', 'tool_finished', '{"position":0,"call_id":"call_1","name":"payer","is_error":false,"seconds":0.0141}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (47, 1, 47, 1, 2, 1798194712524179935, 2075984827929074812, '67bcd857', 'map[0]', 'step', '{"node":"execute_tool","next":"send_tool_result","edge":0,"seconds":0.01638}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (48, 1, 48, 1, 3, 1798194712525224447, 8224908807550167716, '67bcd857', 'map[0]', 'model_call', '{"model":"scripted","input_tokens":74,"output_tokens":9,"cached_tokens":0,"cost":null,"seconds":0.0,"estimate":74,"last_message":3,"window":null,"estimated_usage":true}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (49, 1, 49, 1, 3, 1798194712525136471, 8224908807550167716, '67bcd857', 'map[0]', 'message', '{"id":3,"role":"tool","origin":"tool","content":"paid [''ann'', ''tax'']","tool_call_id":"call_1"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (50, 1, 50, 1, 3, 1798194712525227785, 8224908807550167716, '67bcd857', 'map[0]', 'message', '{"id":4,"role":"assistant","origin":"model","content":"paid [''ann'', ''tax'']"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (51, 1, 51, 1, 3, 1798194712525248766, 8224908807550167716, '67bcd857', 'map[0]', 'step', '{"node":"send_tool_result","next":"finish","edge":1,"seconds":0.00013}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (52, 1, 52, 1, 1, 1798194712526365042, 8270054460172167187, '67bcd857', '', 'question', '{"text":"Run pay with {\"to\": \"bob\"}?","node":"map[1]/execute_tool[0]/approve","data":{"approve":"pay","arguments":{"to":"bob"}},"repeat":0}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (53, 1, 53, 1, 1, 1798194712526368618, 8270054460172167187, '67bcd857', '', 'run_ended', '{"status":"paused"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (107, 2, 53, 1, 1, 1798194712620165825, 7550507144244401145, '145894ab', '', 'snapshot', '{"run":{"path":["map[0]/call_llm","map[1]/call_llm","map[0]/execute_tool","map[0]/send_tool_result"],"visits":{},"started_calls":[],"answers":[],"usage":{"input_tokens":348,"output_tokens":130,"cached_tokens":0,"cost":null,"calls":6},"id":"145894ab","first_seq":1,"about":{"strategy":"chain","graph":"26b695d79efab7a5","model":"scripted"},"status":"paused","node":"map","step":1,"last_step":{"node":"start","next":"map","edge":0,"seconds":1e-05},"ending":{"status":"paused"},"overflows_in_a_row":0,"overflowed_window":null,"question":{"text":"Run pay with {\"to\": \"bob\"}?","node":"map[1]/execute_tool[0]/approve","data":{"approve":"pay","arguments":{"to":"bob"}},"repeat":0},"question_id":52},"graph":{"name":"chain","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"map","kind":"map","settings":["8 at once"],"parts":[{"name":"single_run","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"call_llm","kind":"model","settings":["model: scripted"]},{"name":"execute_tool","kind":"tools","settings":["in order"]},{"name":"send_tool_result","kind":"model","settings":["model: scripted"]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"call_llm","label":"always","order":null,"error":false},{"source":"call_llm","target":"execute_tool","label":"tool calls","order":null,"error":false},{"source":"call_llm","target":"finish","label":"text","order":null,"error":false},{"source":"execute_tool","target":"send_tool_result","label":"always","order":null,"error":false},{"source":"send_tool_result","target":"execute_tool","label":"tool calls","order":null,"error":false},{"source":"send_tool_result","target":"finish","label":"text","order":null,"error":false}]}]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"map","label":"always","order":null,"error":false},{"source":"map","target":"finish","label":"always","order":null,"error":false}]},"tools":[{"name":"payer","description":"Pays.","parameters":{"additionalProperties":false,"properties":{"task":{"type":"string"}},"required":["task"],"type":"object"}}],"offered":["payer"],"scopes":{"map[0]":{"opening":{"history":"copy","part":0},"run":{"path":["call_llm","execute_tool","send_tool_result"],"visits":{"call_llm":1,"execute_tool":1,"send_tool_result":1},"started_calls":[],"answers":[],"usage":{"input_tokens":259,"output_tokens":74,"cached_tokens":0,"cost":null,"calls":4},"id":"145894ab","first_seq":1,"about":{},"status":"running","node":"finish","step":4,"last_step":{"node":"send_tool_result","next":"finish","edge":1,"seconds":0.00014},"ending":{},"overflows_in_a_row":0,"overflowed_window":null,"question":{},"question_id":0},"graph":{},"tools":[{"name":"payer","description":"Pays.","parameters":{"additionalProperties":false,"properties":{"task":{"type":"string"}},"required":["task"],"type":"object"}}],"offered":["payer"],"scopes":{},"conversation":{"originals":[],"view":[],"held":[],"open_calls":[],"last_id":0,"result_cap":null,"run_input":null,"first_input":0,"compressed":false},"meter":{"scale":1.0,"anchor":[74,74],"windows":{},"largest_accepted":{"scripted":74}},"calls":{}},"map[1]":{"opening":{"history":"copy","part":0},"run":{"path":["call_llm"],"visits":{"call_llm":1},"started_calls":[0],"answers":[],"usage":{"input_tokens":89,"output_tokens":56,"cached_tokens":0,"cost":null,"calls":2},"id":"145894ab","first_seq":1,"about":{},"status":"running","node":"execute_tool","step":2,"last_step":{"node":"call_llm","next":"execute_tool","edge":0,"seconds":0.00014},"ending":{},"overflows_in_a_row":0,"overflowed_window":null,"question":{},"question_id":0},"graph":{},"tools":[{"name":"payer","description":"Pays.","parameters":{"additionalProperties":false,"properties":{"task":{"type":"string"}},"required":["task"],"type":"object"}}],"offered":["payer"],"scopes":{"map[1]/execute_tool[0]":{"opening":{"history":"fresh","agent":"payer","model":"scripted","task":"81b637d8fcd2c6da6359"},"run":{"path":["call_llm"],"visits":{"call_llm":1},"started_calls":[],"answers":[],"usage":{"input_tokens":44,"output_tokens":36,"cached_tokens":0,"cost":null,"calls":1},"id":"145894ab","first_seq":1,"about":{},"status":"running","node":"approve","step":2,"last_step":{"node":"call_llm","next":"approve","edge":0,"seconds":0.00019},"ending":{},"overflows_in_a_row":0,"overflowed_window":null,"question":{},"question_id":0},"graph":{"name":"single_run","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"call_llm","kind":"model","settings":["model: scripted"]},{"name":"execute_tool","kind":"tools","settings":["in order"]},{"name":"send_tool_result","kind":"model","settings":["model: scripted"]},{"name":"approve","kind":"guard","settings":["asks about every call","when asked.arguments[''to''] == ''bob''"]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"call_llm","label":"always","order":null,"error":false},{"source":"call_llm","target":"approve","label":"tool calls","order":null,"error":false},{"source":"call_llm","target":"finish","label":"text","order":null,"error":false},{"source":"execute_tool","target":"send_tool_result","label":"always","order":null,"error":false},{"source":"send_tool_result","target":"approve","label":"tool calls","order":null,"error":false},{"source":"send_tool_result","target":"finish","label":"text","order":null,"error":false},{"source":"approve","target":"execute_tool","label":"always","order":null,"error":false}]},"tools":[{"name":"pay","description":"","parameters":{"additionalProperties":false,"properties":{"to":{"type":"string"}},"required":["to"],"type":"object"}}],"offered":["pay"],"scopes":{},"conversation":{"originals":[{"id":1,"role":"user","origin":"user","content":"bob","time":1798194712.6102104},{"id":2,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_3","name":"pay","arguments":"{\"to\": \"bob\"}"},{"id":"call_4","name":"pay","arguments":"{\"to\": \"tax\"}"}],"time":1798194712.6103575}],"view":[1,2],"held":[],"open_calls":[{"id":"call_3","name":"pay","arguments":"{\"to\": \"bob\"}"},{"id":"call_4","name":"pay","arguments":"{\"to\": \"tax\"}"}],"last_id":2,"result_cap":null,"run_input":1,"first_input":1,"compressed":false},"meter":{"scale":1.0,"anchor":[44,44],"windows":{},"largest_accepted":{"scripted":44}},"calls":{}}},"conversation":{"originals":[{"id":1,"role":"user","origin":"user","content":"bob","time":1798194712.6026726},{"id":2,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_2","name":"payer","arguments":"{\"task\": \"bob\"}"}],"time":1798194712.6027822}],"view":[1,2],"held":[],"open_calls":[{"id":"call_2","name":"payer","arguments":"{\"task\": \"bob\"}"}],"last_id":2,"result_cap":null,"run_input":1,"first_input":1,"compressed":false},"meter":{"scale":1.0,"anchor":[45,45],"windows":{},"largest_accepted":{"scripted":45}},"calls":{"call_2":["tool_started",""]}}},"conversation":{"originals":[],"view":[],"held":[],"open_calls":[],"last_id":0,"result_cap":null,"run_input":null,"first_input":0,"compressed":false},"meter":{"scale":1.0,"anchor":[0,0],"windows":{},"largest_accepted":{}},"calls":{},"owner":"","memory":{"stores":{"requirements":[],"tasks":[],"working_context":{},"facts":{},"decisions":{},"file_changes":{},"completed_work":[]},"calls":{"map[1]":[{"id":"call_2","name":"payer","arguments":"{\"task\": \"bob\"}"}],"map[1]/execute_tool[0]":[{"id":"call_3","name":"pay","arguments":"{\"to\": \"bob\"}"},{"id":"call_4","name":"pay","arguments":"{\"to\": \"tax\"}"}]}}}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (108, 2, 54, 1, 1, 1798194712668568373, 7550507144244401145, '145894ab', '', 'memory_tidied', '{"expired":[],"finished":[]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (109, 2, 55, 1, 1, 1798194712620165825, 7550507144244401145, '145894ab', '', 'run_ended', '{"status":"paused"}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (141, 3, 32, 1, 12, 1798194712798613310, 5761589935509170231, '222365be', '', 'step', '{"node":"diff_before_send_tool_result","next":"send_tool_result","edge":0,"seconds":0.00023}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (142, 3, 33, 1, 13, 1798194712800530672, 5406754251998538257, '222365be', '', 'model_call', '{"model":"scripted","input_tokens":1117,"output_tokens":9,"cached_tokens":0,"cost":null,"seconds":0.0,"estimate":1117,"last_message":6,"window":null,"estimated_usage":true}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (143, 3, 34, 1, 13, 1798194712800041437, 5406754251998538257, '222365be', '', 'message', '{"id":6,"role":"tool","origin":"tool","content":"Page 0, line 0: the quick brown fox jumps over the lazy dog.\nPage 0, line 1: the quick brown fox jumps over the lazy dog.\nPage 0, line 2: the quick brown fox jumps over the lazy dog.\nPage 0, line 3: the quick brown fox jumps over the lazy dog.\nPage 0, line 4: the quick brown fox jumps over the lazy dog.\nPage 0, line 5: the quick brown fox jumps over the lazy dog.\nPage 0, line 6: the quick brown fox jumps over the lazy dog.\nPage 0, line 7: the quick brown fox jumps over the lazy dog.\nPage 0, line 8: the quick brown fox jumps over the lazy dog.\nPage 0, line 9: the quick brown fox jumps over the lazy dog.\nPage 0, line 10: the quick brown fox jumps over the lazy dog.\nPage 0, line 11: the quick brown fox jumps over the lazy dog.\nPage 0, line 12: the quick brown fox jumps over the lazy dog.\nPage 0, line 13: the quick brown fox jumps over the lazy dog.\nPage 0, line 14: the quick brown fox jumps over the lazy dog.\nPage 0, line 15: the quick brown fox jumps over the lazy dog.\nPage 0, line 16: the quick brown fox jumps over the lazy dog.\nPage 0, line 17: the quick brown fox jumps over the lazy dog.\nPage 0, line 18: the quick brown fox jumps over the lazy dog.\nPage 0, line 19: the quick brown fox jumps over the lazy dog.\nPage 0, line 20: the quick brown fox jumps over the lazy dog.\nPage 0, line 21: the quick brown fox jumps over the lazy dog.\nPage 0, line 22: the quick brown fox jumps over the lazy dog.\nPage 0, line 23: the quick brown fox jumps over the lazy dog.\nPage 0, line 24: the quick brown fox jumps over the lazy dog.","tool_call_id":"call_3","marks":{"hash":"02227312e09af7ad5dd1","reading":"43bb98d125661ebc622d"}}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (144, 3, 35, 1, 13, 1798194712800535202, 5406754251998538257, '222365be', '', 'message', '{"id":7,"role":"assistant","origin":"model","content":"Noted the 設定."}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (145, 3, 36, 1, 13, 1798194712800565958, 5406754251998538257, '222365be', '', 'step', '{"node":"send_tool_result","next":"finish","edge":1,"seconds":0.0006}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (146, 3, 37, 1, 13, 1798194712800574541, 5406754251998538257, '222365be', '', 'run_ended', '{"status":"finished","output_message":7}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (147, 3, 31, 1, 11, 1798194712796594620, 7185492685986804037, '222365be', '', 'snapshot', '{"run":{"path":["load_memory","check_history","call_llm","execute_tool","load_after_execute_tool","check_history","diff_before_send_tool_result","send_tool_result","execute_tool","load_after_execute_tool","check_history"],"visits":{"load_memory":1,"check_history":3,"call_llm":1,"execute_tool":2,"load_after_execute_tool":2,"diff_before_send_tool_result":1,"send_tool_result":1},"started_calls":[],"answers":[],"usage":{"input_tokens":1311,"output_tokens":77,"cached_tokens":0,"cost":null,"calls":2},"id":"222365be","first_seq":1,"about":{"strategy":"with_memory","graph":"6ce8ede9fa6a83d4","model":"scripted"},"status":"running","node":"diff_before_send_tool_result","step":12,"last_step":{"node":"check_history","next":"diff_before_send_tool_result","edge":1,"seconds":0.00013},"ending":{},"overflows_in_a_row":0,"overflowed_window":null,"question":{},"question_id":0},"graph":{"name":"with_memory","nodes":[{"name":"start","kind":"end","settings":[]},{"name":"check_history","kind":"check","settings":["over 80% of the window"]},{"name":"compress","kind":"compress","settings":["HandOver()"]},{"name":"call_llm","kind":"model","settings":["model: scripted"]},{"name":"execute_tool","kind":"tools","settings":["in order"]},{"name":"send_tool_result","kind":"model","settings":["model: scripted"]},{"name":"load_after_execute_tool","kind":"memory","settings":["LoadMemory","recalls up to 1,500 tokens","memory_write, memory_forget","search_events, update_plan"]},{"name":"diff_before_send_tool_result","kind":"memory","settings":["DiffResults","sends only what changed"]},{"name":"load_memory","kind":"memory","settings":["recalls up to 1,500 tokens","memory_write, memory_forget","search_events, update_plan"]},{"name":"finish","kind":"end","settings":[]}],"edges":[{"source":"start","target":"load_memory","label":"always","order":null,"error":false},{"source":"check_history","target":"compress","label":"too big","order":1,"error":false},{"source":"check_history","target":"diff_before_send_tool_result","label":"tool results","order":2,"error":false},{"source":"check_history","target":"call_llm","label":"otherwise","order":3,"error":false},{"source":"compress","target":"diff_before_send_tool_result","label":"tool results","order":null,"error":false},{"source":"compress","target":"call_llm","label":"otherwise","order":null,"error":false},{"source":"call_llm","target":"execute_tool","label":"tool calls","order":null,"error":false},{"source":"call_llm","target":"finish","label":"text","order":null,"error":false},{"source":"call_llm","target":"compress","label":"error: context overflow","order":null,"error":true},{"source":"execute_tool","target":"load_after_execute_tool","label":"always","order":null,"error":false},{"source":"send_tool_result","target":"execute_tool","label":"tool calls","order":null,"error":false},{"source":"send_tool_result","target":"finish","label":"text","order":null,"error":false},{"source":"send_tool_result","target":"compress","label":"error: context overflow","order":null,"error":true},{"source":"load_after_execute_tool","target":"check_history","label":"always","order":null,"error":false},{"source":"diff_before_send_tool_result","target":"send_tool_result","label":"always","order":null,"error":false},{"source":"load_memory","target":"check_history","label":"always","order":null,"error":false}]},"tools":[{"name":"read_file","description":"","parameters":{"additionalProperties":false,"properties":{"path":{"type":"string"}},"required":["path"],"type":"object"}},{"name":"recall","description":"Read back earlier messages that were removed or shortened to save space.","parameters":{"additionalProperties":false,"properties":{"handle":{"default":"","description":"The message to read, such as \"m12\". Notes on earlier messages give these.","type":"string"},"query":{"default":"","description":"Words to search the removed messages for.","type":"string"},"offset":{"default":0,"description":"The character at which to start reading.","type":"integer"}},"type":"object"}},{"name":"memory_write","description":"Keep something for later sessions of this project.","parameters":{"additionalProperties":false,"properties":{"type":{"description":"What it is. Write an error with its message, and then its solution.","enum":["fact","decision","error","solution"],"type":"string"},"content":{"description":"One thing, in words that make sense without this conversation.","type":"string"},"related_files":{"anyOf":[{"items":{"type":"string"},"type":"array"},{"type":"null"}],"default":null,"description":"Paths from the project''s root. It is recalled whenever one of them comes up."},"solves":{"default":"","description":"For a solution, the id of its error.","type":"string"},"replaces":{"default":"","description":"The id of an entry that this corrects.","type":"string"}},"required":["type","content"],"type":"object"}},{"name":"memory_forget","description":"Delete an entry that is wrong or no longer needed.","parameters":{"additionalProperties":false,"properties":{"id":{"description":"The entry''s id.","type":"string"}},"required":["id"],"type":"object"}},{"name":"search_events","description":"Search this project''s memory, and the messages of all its sessions.","parameters":{"additionalProperties":false,"properties":{"query":{"description":"Words, a path, a symbol or an error message.","type":"string"}},"required":["query"],"type":"object"}},{"name":"update_plan","description":"Write down the plan, or bring it up to date. It outlasts any shortening of the conversation.","parameters":{"$defs":{"Task":{"additionalProperties":false,"properties":{"title":{"type":"string"},"status":{"default":"pending","enum":["pending","in_progress","done"],"type":"string"}},"required":["title"],"title":"Task","type":"object"}},"additionalProperties":false,"properties":{"tasks":{"description":"All the tasks, in order.","items":{"$ref":"#/$defs/Task"},"type":"array"}},"required":["tasks"],"type":"object"}}],"offered":["read_file","recall","memory_write","memory_forget","search_events","update_plan"],"scopes":{},"conversation":{"originals":[{"id":1,"role":"user","origin":"user","content":"Look around.","time":1798194712.7603164},{"id":2,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_1","name":"memory_write","arguments":"{\"type\": \"decision\", \"content\": \"Walruses get tea.\"}"},{"id":"call_2","name":"update_plan","arguments":"{\"tasks\": [{\"title\": \"read\", \"status\": \"done\"}, {\"title\": \"write\"}]}"}],"time":1798194712.7608762},{"id":3,"role":"tool","origin":"memory","content":"Saved as 3a83c73a.","tool_call_id":"call_1","marks":{"hash":"0b1ee9777ee9dcd0144f"},"time":1798194712.7864943},{"id":4,"role":"tool","origin":"memory","content":"The plan has 2 tasks, 1 done.","tool_call_id":"call_2","marks":{"hash":"69918e1c07afa4762c33"},"time":1798194712.7865295},{"id":5,"role":"assistant","origin":"model","content":"","tool_calls":[{"id":"call_3","name":"read_file","arguments":"{\"path\": \"a\"}"}],"time":1798194712.786663}],"view":[1,2,3,4,5],"held":[],"open_calls":[{"id":"call_3","name":"read_file","arguments":"{\"path\": \"a\"}"}],"last_id":5,"result_cap":null,"run_input":1,"first_input":1,"compressed":false},"meter":{"scale":1.0,"anchor":[696,696],"windows":{},"largest_accepted":{"scripted":696}},"calls":{"call_3":["tool_finished",""]},"owner":"[\"kept\", \"ann\"]","memory":{"stores":{"requirements":[{"text":"Look around.","follow_ups":[],"time":1798194712.7603164,"superseded":false}],"tasks":[{"title":"read","status":"done"},{"title":"write","status":"pending"}],"working_context":{},"facts":{},"decisions":{"3a83c73a":{"type":"decision","key":"decision","content":"Walruses get tea.","files":{},"solves":null,"session":"memory","time":1798194712.7677486}},"file_changes":{},"completed_work":[]},"calls":{"":[{"id":"call_3","name":"read_file","arguments":"{\"path\": \"a\"}"}]}}}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (148, 3, 38, 1, 14, 1798194712854102373, 7185492685986804037, '222365be', '', 'memory_tidied', '{"expired":[],"finished":["read"]}');
INSERT INTO strategraph.events OVERRIDING SYSTEM VALUE VALUES (149, 3, 39, 1, 14, 1798194712800574541, 7185492685986804037, '222365be', '', 'run_ended', '{"status":"finished","output_message":7}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (2, 1, 'value', '{"value":["ann","bob"]}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (8, 1, 'map[1]|value', '{"value":{"$":"reply","value":{"text":"","tool_calls":[{"id":"call_2","name":"payer","arguments":"{\"task\": \"bob\"}"}],"cut_off":false,"denied":{},"offered":null,"tools_withheld":false,"notes":{},"final":null}}}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (14, 1, 'map[1]/execute_tool[0]|value', '{"value":{"$":"reply","value":{"text":"","tool_calls":[{"id":"call_3","name":"pay","arguments":"{\"to\": \"bob\"}"},{"id":"call_4","name":"pay","arguments":"{\"to\": \"tax\"}"}],"cut_off":false,"denied":{},"offered":null,"tools_withheld":false,"notes":{},"final":null}}}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (22, 1, 'map[0]|value', '{"value":"paid [''ann'', ''tax'']"}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (24, 2, 'value', '{"value":["ann","bob"]}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (30, 2, 'map[1]|value', '{"value":{"$":"reply","value":{"text":"","tool_calls":[{"id":"call_2","name":"payer","arguments":"{\"task\": \"bob\"}"}],"cut_off":false,"denied":{},"offered":null,"tools_withheld":false,"notes":{},"final":null}}}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (36, 2, 'map[1]/execute_tool[0]|value', '{"value":{"$":"reply","value":{"text":"","tool_calls":[{"id":"call_3","name":"pay","arguments":"{\"to\": \"bob\"}"},{"id":"call_4","name":"pay","arguments":"{\"to\": \"tax\"}"}],"cut_off":false,"denied":{},"offered":null,"tools_withheld":false,"notes":{},"final":null}}}');
INSERT INTO strategraph.scratch OVERRIDING SYSTEM VALUE VALUES (44, 2, 'map[0]|value', '{"value":"paid [''ann'', ''tax'']"}');
INSERT INTO strategraph.search VALUES (143, 3, 34, 325, '{1113101783,1518227884,530372641,249314570,665428582,915196458,225107718,1106147291,842992519,1816186530,895460673,1755048119,1183766813,1083579582,2044399004,1926510378,921257805,472529453,2054025104,163353548,131100787,1472419561,2097163145,2008999086,1353618160,1753897595,1183036354,606027882,1798113979,1189318507,1161313041,1394110716,168123152,505591539,2126226266}', ' page  0  line  0  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  1  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  2  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  3  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  4  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  5  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  6  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  7  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  8  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  9  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  10  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  11  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  12  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  13  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  14  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  15  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  16  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  17  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  18  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  19  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  20  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  21  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  22  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  23  the  quick  brown  fox  jumps  over  the  lazy  dog  page  0  line  24  the  quick  brown  fox  jumps  over  the  lazy  dog ');
INSERT INTO strategraph.search VALUES (144, 3, 35, 4, '{505591539,1097077157,1258608863,941297714}', ' noted  the  設  定 ');
INSERT INTO strategraph.search_progress VALUES (3, 39);
INSERT INTO strategraph.sessions OVERRIDING SYSTEM VALUE VALUES (3, '\xc064fbca9d9de8dd9bb0624984403b28d0da807a69365d4f7fb09123ecb0c405', 'memory', '[\"kept\", \"ann\"]', 31, 39, 7185492685986804037);
INSERT INTO strategraph.sessions OVERRIDING SYSTEM VALUE VALUES (1, '\x233562de1a0288b139c4fa40b7d189f806e906eeb048517aeb67f34ac0e2faf1', 'nested', '', 1, 53, 8270054460172167187);
INSERT INTO strategraph.sessions OVERRIDING SYSTEM VALUE VALUES (2, '\x3ef02ef61588f8c028684a199259379e98528919ae2084f4f8e16c8326602b73', 'nested and trimmed', '', 53, 55, 7550507144244401145);
INSERT INTO strategraph.version VALUES (1);
SELECT pg_catalog.setval('strategraph.entries_id_seq', 1, true);
SELECT pg_catalog.setval('strategraph.events_id_seq', 149, true);
SELECT pg_catalog.setval('strategraph.scratch_id_seq', 59, true);
SELECT pg_catalog.setval('strategraph.sessions_id_seq', 3, true);
ALTER TABLE ONLY strategraph.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (owner, key);
ALTER TABLE ONLY strategraph.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (session, seq);
ALTER TABLE ONLY strategraph.scratch
    ADD CONSTRAINT scratch_pkey PRIMARY KEY (session, id);
ALTER TABLE ONLY strategraph.search
    ADD CONSTRAINT search_pkey PRIMARY KEY (event);
ALTER TABLE ONLY strategraph.search_progress
    ADD CONSTRAINT search_progress_pkey PRIMARY KEY (session);
ALTER TABLE ONLY strategraph.search
    ADD CONSTRAINT search_session_seq_key UNIQUE (session, seq);
ALTER TABLE ONLY strategraph.sessions
    ADD CONSTRAINT sessions_digest_key UNIQUE (digest);
ALTER TABLE ONLY strategraph.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
CREATE INDEX search_hashes_idx ON strategraph.search USING gin (hashes) WITH (gin_pending_list_limit='256');
CREATE INDEX sessions_owner_idx ON strategraph.sessions USING btree (owner);
ALTER TABLE ONLY strategraph.events
    ADD CONSTRAINT events_session_fkey FOREIGN KEY (session) REFERENCES strategraph.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY strategraph.scratch
    ADD CONSTRAINT scratch_session_fkey FOREIGN KEY (session) REFERENCES strategraph.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY strategraph.search_progress
    ADD CONSTRAINT search_progress_session_fkey FOREIGN KEY (session) REFERENCES strategraph.sessions(id) ON DELETE CASCADE;
ALTER TABLE ONLY strategraph.search
    ADD CONSTRAINT search_session_seq_fkey FOREIGN KEY (session, seq) REFERENCES strategraph.events(session, seq) ON DELETE CASCADE;
