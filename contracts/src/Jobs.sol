// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Datasets} from "./Datasets.sol";
import {Cost, Records, Seat, Settlement, SignedSettlement, Terms} from "./Records.sol";

/// @title The life of a job
/// @dev Unknown -> Open -> Committed or Closed; or Unknown -> Reused. No state is entered twice.
/// Only the hash of a job's terms is stored, so callers pass the terms again.
abstract contract Jobs is Datasets {
    enum State {
        Unknown,
        Open,
        Committed,
        Closed,
        Reused
    }

    struct Job {
        State state;
        uint48 opened;
        /// @dev One bit a seat.
        uint192 settled;
        bytes32 terms;
        /// @dev The hash of the fingerprint and the seats' batches, which a cache hit must match.
        bytes32 inputs;
    }

    uint256 private constant MAX_SEATS = 192;
    uint256 private constant MAX_DETAILS = 64 * 1024;
    uint256 private constant MAX_DURATION = 24 hours;

    mapping(bytes32 id => Job) private _jobs;

    event JobOpened(bytes32 indexed job, address indexed supernode, Terms terms, bytes[] consents, uint64 time);
    event JobReused(bytes32 indexed job, address indexed supernode, Terms terms, bytes[] consents, uint64 time);
    event JobClosed(bytes32 indexed job, address sender, string cause, uint64 time);
    event JobSettled(bytes32 indexed job, Settlement settlement, bytes signature, uint64 time);

    /// @notice The job id {job} is zero or already used. A consent is good for one job only.
    error JobExists(bytes32 job);
    /// @notice The job {job} is not open: it was never opened, or it has ended.
    error JobNotOpen(bytes32 job);
    /// @notice The job {job} has not ended. Until then, settlements travel with its block or its closing.
    error JobNotEnded(bytes32 job);
    /// @notice The job {job} was opened with other terms than these.
    error WrongTerms(bytes32 job);
    /// @notice The deadline {deadline} must be after the chain's time, {time}, by at most 24 hours.
    error BadDeadline(uint64 deadline, uint64 time);
    /// @notice The provider {provider} did not sign these terms.
    error BadConsent(address provider);
    /// @notice The provider {provider} has two seats, and may have one.
    error DuplicateSeat(address provider);
    /// @notice The source {source} does not fit: a new job has none, and a cache hit names a job that has a block, the same fingerprint and the same batches.
    error BadSource(bytes32 source);
    /// @notice A cache hit spends no privacy, so its cost must be zero.
    error ReuseNotFree();
    /// @notice Only a supernode may close job {job} before its deadline, {deadline}.
    error TooEarlyToClose(bytes32 job, uint64 deadline);
    /// @notice The settlement of data set {dataset} in job {job} is used, lapsed, above the reservation, or not signed by that seat's provider.
    error BadSettlement(bytes32 job, bytes32 dataset);

    /// @notice Open a job: reserve its cost on every batch of every seat, and fix its committee.
    /// @param consents Each provider's signature over the terms, in the order of the seats.
    function open(Terms calldata terms, bytes[] calldata consents) external {
        if (terms.source != 0) revert BadSource(terms.source);
        (bytes32 termsHash, bytes32 inputs) = _accept(terms, consents);
        _jobs[terms.job] = Job(State.Open, uint48(clock()), 0, termsHash, inputs);
        emit JobOpened(terms.job, msg.sender, terms, consents, clock());
    }

    /// @notice Record a cache hit: the owners let this requester have the model of `terms.source`.
    function reuse(Terms calldata terms, bytes[] calldata consents) external {
        if (terms.cost.mu2 != 0 || terms.cost.delta != 0) revert ReuseNotFree();
        (, bytes32 inputs) = _accept(terms, consents);
        Job storage source = _jobs[terms.source];
        if (source.state != State.Committed || source.inputs != inputs) revert BadSource(terms.source);
        _jobs[terms.job].state = State.Reused;
        emit JobReused(terms.job, msg.sender, terms, consents, clock());
    }

    /// @notice End a job without a block. A supernode may at any time, and anyone after the deadline.
    /// @param settlements Those that do not hold are passed over. What is not settled stays spent.
    function close(Terms calldata terms, string calldata cause, SignedSettlement[] calldata settlements) external {
        _end(terms, State.Closed);
        if (clock() <= terms.deadline && _acting(msg.sender, SUPERNODE) == 0) {
            revert TooEarlyToClose(terms.job, terms.deadline);
        }
        _requireLength("cause", bytes(cause).length, 0, MAX_TEXT);
        emit JobClosed(terms.job, msg.sender, cause, clock());
        _settleAll(terms, settlements);
    }

    /// @notice Free the unspent part of one reservation, after the job ended. Anyone may send it.
    function settle(Terms calldata terms, SignedSettlement calldata signed) external {
        Job storage job = _jobs[terms.job];
        if (job.state != State.Committed && job.state != State.Closed) revert JobNotEnded(terms.job);
        if (job.terms != Records.hash(terms)) revert WrongTerms(terms.job);
        if (!_settle(terms, signed, _seatOf(terms.seats, signed.settlement.dataset, 0))) {
            revert BadSettlement(terms.job, signed.settlement.dataset);
        }
    }

    /// @notice A job's state, and the EIP-712 struct hash of the terms that it was opened with.
    function jobState(bytes32 id) external view returns (State state, bytes32 terms) {
        return (_jobs[id].state, _jobs[id].terms);
    }

    function _end(Terms calldata terms, State state) internal returns (Job storage job) {
        job = _jobs[terms.job];
        if (job.state != State.Open) revert JobNotOpen(terms.job);
        if (job.terms != Records.hash(terms)) revert WrongTerms(terms.job);
        job.state = state;
    }

    /// @dev Passes over those that do not hold, so that no provider can stop a job from ending.
    function _settleAll(Terms calldata terms, SignedSettlement[] calldata settlements) internal {
        for (uint256 i = 0; i < settlements.length; ++i) {
            _settle(terms, settlements[i], _seatOf(terms.seats, settlements[i].settlement.dataset, i));
        }
    }

    function _settle(Terms calldata terms, SignedSettlement calldata signed, uint256 index) private returns (bool) {
        Job storage job = _jobs[terms.job];
        Settlement calldata settlement = signed.settlement;
        Cost calldata spent = settlement.spent;
        if (index == terms.seats.length || (job.settled >> index) & 1 != 0) return false;
        if (settlement.job != terms.job || clock() > settlement.expiry) return false;
        if (spent.mu2 > terms.cost.mu2 || spent.delta > terms.cost.delta) return false;
        address signer = _signer(_digest(Records.hash(settlement)), signed.signature);
        if (_acting(signer, PROVIDER) != _numberAt[terms.seats[index].provider]) return false;

        job.settled |= uint192(1) << uint8(index);
        _free(terms.seats[index], Cost(terms.cost.mu2 - spent.mu2, terms.cost.delta - spent.delta));
        emit JobSettled(terms.job, settlement, signed.signature, clock());
        return true;
    }

    /// @dev The checks and the reservations that a new job and a cache hit share.
    function _accept(Terms calldata terms, bytes[] calldata consents)
        private
        returns (bytes32 termsHash, bytes32 inputs)
    {
        _requireAdmissible(terms);
        _requireLength("list of consents", consents.length, terms.seats.length, terms.seats.length);
        termsHash = Records.hash(terms);
        bytes32 digest = _digest(termsHash);
        // Placed by member number, the seats show a repeat, and hash alike in any order.
        bytes32[] memory batches = new bytes32[](_memberCount + 1);
        for (uint256 i = 0; i < consents.length; ++i) {
            Seat calldata seat = terms.seats[i];
            uint64 provider = _reserve(seat, terms.cost);
            if (batches[provider] != 0) revert DuplicateSeat(seat.provider);
            if (_signer(digest, consents[i]) != seat.provider) revert BadConsent(seat.provider);
            batches[provider] = keccak256(abi.encode(seat.dataset, seat.firstBatch, seat.version));
        }
        inputs = keccak256(abi.encode(terms.fingerprint));
        for (uint256 i = 0; i < batches.length; ++i) {
            if (batches[i] != 0) inputs = keccak256(abi.encode(inputs, batches[i]));
        }
    }

    function _requireAdmissible(Terms calldata terms) private view {
        _requireRole(msg.sender, SUPERNODE);
        _requireRole(terms.requester, REQUESTER);
        if (terms.job == 0 || _jobs[terms.job].state != State.Unknown) revert JobExists(terms.job);
        _requireFresh(terms.expiry);
        if (terms.deadline <= clock() || terms.deadline > clock() + MAX_DURATION) {
            revert BadDeadline(terms.deadline, clock());
        }
        _requireLength("purpose", bytes(terms.purpose).length, 0, MAX_TEXT);
        _requireLength("field of details", terms.details.length, 0, MAX_DETAILS);
        _requireLength("list of seats", terms.seats.length, 1, MAX_SEATS);
    }

    /// @dev The data set's seat, or the number of seats if it has none. The search begins at `hint`.
    function _seatOf(Seat[] calldata seats, bytes32 id, uint256 hint) private pure returns (uint256) {
        for (uint256 step = 0; step < seats.length; ++step) {
            uint256 index = (hint + step) % seats.length;
            if (seats[index].dataset == id) return index;
        }
        return seats.length;
    }
}
