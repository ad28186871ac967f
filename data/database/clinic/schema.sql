create table doctor (id integer primary key, name text, specialty text, salary integer);
create table patient (id integer primary key, name text, age integer, city text);
create table visit (doctor_id integer references doctor (id),
                    patient_id integer references patient (id), month text, fee integer);

insert into doctor values
  (1, 'Helen Park', 'cardiology', 142000), (2, 'Omar Aziz', 'surgery', 168000),
  (3, 'Lucy Grant', 'pediatrics', 88000), (4, 'Ivan Petrov', 'cardiology', 121000),
  (5, 'Nina Rao', 'dermatology', 97000);
insert into patient values
  (1, 'Sam Hill', 72, 'Leeds'), (2, 'Eva Moss', 8, 'York'), (3, 'Jack Lee', 45, 'Leeds'),
  (4, 'Maya Singh', 33, 'Hull'), (5, 'Rose Hill', 84, 'York'), (6, 'Leo Ford', 15, null),
  (7, 'Amy Cole', 58, 'Leeds');
insert into visit values
  (1, 1, 'January', 120), (1, 1, 'March', 90), (2, 1, 'March', 450), (3, 2, 'January', 40),
  (3, 6, 'May', 0), (4, 5, 'June', 110), (1, 3, 'May', 130), (2, 4, 'June', 380),
  (1, 5, 'March', 95);
